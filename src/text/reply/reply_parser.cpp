#include "text/reply/reply_parser.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/strings.h"
#include "base/utf8.h"
#include "text/reply/scanning.h"
#include "text/reply/syntax.h"

namespace lathe {
namespace {

// Removes and returns the text before a marker. White space that leads up to the marker goes too,
// and so white space that may yet do so stays.
std::string_view take_before(std::string_view& text, const reply::Found& found) {
  const std::string_view words = without_trailing(found.before);
  text.remove_prefix(found.marker.empty() ? words.size() : found.before.size());
  return words;
}

// Reasoning that is left in the answer gets the tags that clients know, whatever the model wrote.
void emit_inline_close(reply::Pieces& pieces, const reply::Framing& framing) {
  const reply::Framing& known = reply::kThinkFraming;
  reply::emit(pieces, ReplyPiece::Kind::kAnswer, known.reasoning_close);
  if (&framing != &known) reply::emit(pieces, ReplyPiece::Kind::kAnswer, known.padding);
}

// For JSON that begins as a call does in a format without tags. If it is valid as both, it is the
// answer only if the response's schema asks for such a member by name.
bool is_call(std::string_view text, const reply::Syntax& syntax) {
  using Match = Pattern::Match;
  text = without_trailing(text);
  const Match as_answer = syntax.json_answer->match(text);
  if (as_answer == Match::kNone) return true;
  for (const reply::Tool& tool : syntax.tools) {
    const reply::Tools alone(&tool, 1);
    for (const std::string& marker : syntax.format->markers(alone)) {
      if (!text.starts_with(marker) || syntax.format->call(alone).match(text) < as_answer) continue;
      const std::string renamed = std::string(text).insert(marker.size() - 1, "_");
      return syntax.json_answer->match(renamed) != Match::kNone;
    }
  }
  return false;
}

}  // namespace

ReplyParser::ReplyParser(const reply::Syntax& syntax)
    : framing_(syntax.framing),
      hidden_markers_(syntax.hidden_markers()),
      // Reasoning would spoil an answer that must be JSON.
      separates_reasoning_(syntax.separates_reasoning || syntax.json_answer),
      requires_call_(syntax.calls == reply::Syntax::Calls::kRequired),
      answer_is_json_(syntax.json_answer),
      phase_(Phase::kAnswerStart) {
  using Reasoning = reply::Syntax::Reasoning;
  if (syntax.calls != reply::Syntax::Calls::kForbidden) {
    calls_are_blocks_ = syntax.calls_are_blocks();
    calls_may_interrupt_ = syntax.calls_may_interrupt_reasoning();
    call_markers_ = syntax.call_markers();
    read_calls_ = syntax.format->reader(syntax.tools);
    syntax_ = std::make_shared<const reply::Syntax>(syntax);
  }
  if (syntax.reasoning == Reasoning::kOpened) held_ = framing_->reasoning_open;
  if (syntax.reasoning == Reasoning::kContinued) {
    phase_ = Phase::kReasoning;
  } else if (framing_->blocks != nullptr) {
    has_answer_block_ = syntax.entry == reply::Syntax::Entry::kInAnswer;
    if (!has_answer_block_) phase_ = Phase::kHeader;
  } else if (syntax.reasoning != Reasoning::kAbsent) {
    phase_ = Phase::kStart;
  }
}

std::vector<ReplyPiece> ReplyParser::add(std::string_view text) {
  unfinished_ += text;
  const size_t whole = unfinished_.size() - utf8::unfinished_suffix(unfinished_);
  const std::string characters = utf8::repair(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);
  return read(characters);
}

std::vector<ReplyPiece> ReplyParser::finish() {
  is_finished_ = true;
  reply::Pieces pieces = read(utf8::repair(std::exchange(unfinished_, {})));
  if (phase_ == Phase::kAnswerOrCall) {
    if (!is_call(held_, *syntax_)) call_markers_.clear();
    phase_ = Phase::kAnswer;
    for (ReplyPiece& piece : read("")) pieces.push_back(std::move(piece));
  }
  std::string rest = std::exchange(held_, {});
  if (phase_ == Phase::kHeader && !is_unframed_answer(rest)) return pieces;
  for (const std::string_view marker : hidden_markers_) {
    rest.resize(std::min(rest.find(marker), rest.size()));
  }
  // Where no free text is allowed, what is held can only be the start of markup.
  const bool is_markup = phase_ != Phase::kReasoning && (requires_call_ || answer_is_json_);
  if (phase_ == Phase::kCalls || is_markup) return pieces;
  const bool reasoning = phase_ == Phase::kReasoning && separates_reasoning_;
  reply::emit(pieces, reasoning ? ReplyPiece::Kind::kReasoning : ReplyPiece::Kind::kAnswer, rest);
  return pieces;
}

reply::Pieces ReplyParser::read(std::string_view characters) {
  held_ += characters;
  std::string_view text = held_;
  reply::Pieces pieces;
  for (bool moved = true; moved;) {
    const std::pair before(phase_, text.size());
    read_phase(text, pieces);
    moved = before != std::pair(phase_, text.size());
  }
  held_.erase(0, held_.size() - text.size());
  return pieces;
}

void ReplyParser::read_phase(std::string_view& text, reply::Pieces& pieces) {
  switch (phase_) {
    case Phase::kStart:
      return read_start(text, pieces);
    case Phase::kHeader:
      return read_header(text, pieces);
    case Phase::kReasoning:
      return read_reasoning(text, pieces);
    case Phase::kMentionOrCalls:
      return read_mention_or_calls(text, pieces);
    case Phase::kAnswerStart:
      return read_answer_start(text);
    case Phase::kAnswerOrCall:
      return;
    case Phase::kAnswer:
      return answer_is_json_ ? read_json_answer(text, pieces) : read_answer(text, pieces);
    case Phase::kCalls:
      return read_calls(text, pieces);
  }
}

void ReplyParser::read_start(std::string_view& text, reply::Pieces& pieces) {
  const std::string_view opening = without_leading(text);
  if (opening.starts_with(framing_->reasoning_open)) {
    const std::string_view space = text.substr(0, text.size() - opening.size());
    if (!separates_reasoning_) reply::emit(pieces, ReplyPiece::Kind::kAnswer, space);
    text = opening.substr(framing_->reasoning_open.size());
    begin_reasoning(pieces);
  } else if (!framing_->reasoning_open.starts_with(opening)) {
    phase_ = Phase::kAnswerStart;
  }
}

// A call that nobody offered, such as of a tool that the model was trained with, is reasoning.
void ReplyParser::read_header(std::string_view& text, reply::Pieces& pieces) {
  constexpr std::string_view kBetweenBlocks = "\n\n";
  const reply::Found found = reply::find_marker(text, framing_->blocks->header_ends);
  if (found.marker.empty()) return;
  const std::string_view header = text.substr(0, found.before.size() + found.marker.size());
  const auto part = framing_->blocks->part_of(header);
  if (part == reply::Blocks::Part::kCall && calls_are_blocks_) {
    phase_ = Phase::kCalls;
    return;
  }
  text.remove_prefix(header.size());
  if (part == reply::Blocks::Part::kAnswer) {
    if (std::exchange(has_answer_block_, true)) {
      reply::emit(pieces, ReplyPiece::Kind::kAnswer, kBetweenBlocks);
    }
    skips_space_ = false;
    phase_ = Phase::kAnswerStart;
    return;
  }
  if (std::exchange(has_reasoning_block_, true) && separates_reasoning_) {
    reply::emit(pieces, ReplyPiece::Kind::kReasoning, kBetweenBlocks);
  }
  begin_reasoning(pieces);
}

// Where no grammar holds it, a model may write its answer with no header at all.
bool ReplyParser::is_unframed_answer(std::string_view header) const {
  const auto begins = [&](std::string_view known) { return known.starts_with(header); };
  const auto occurs = [&](std::string_view marker) { return contains(header, marker); };
  return !read_calls_ && !begins(framing_->blocks->start) && !begins(framing_->reasoning_open) &&
         std::ranges::none_of(framing_->blocks->answer_headers, begins) &&
         std::ranges::none_of(hidden_markers_, occurs);
}

void ReplyParser::begin_reasoning(reply::Pieces& pieces) {
  if (!separates_reasoning_) {
    reply::emit(pieces, ReplyPiece::Kind::kAnswer, reply::kThinkFraming.reasoning_open);
  }
  skips_space_ = separates_reasoning_;
  phase_ = Phase::kReasoning;
}

// Of markers that begin alike the first in the list counts, so those that mean something lead.
reply::Found ReplyParser::find_in_prose(std::string_view text, std::string_view delimiter,
                                        bool may_call) const {
  std::vector<std::string_view> markers;
  if (may_call) markers.assign(call_markers_.begin(), call_markers_.end());
  if (!delimiter.empty()) markers.push_back(delimiter);
  markers.insert(markers.end(), hidden_markers_.begin(), hidden_markers_.end());
  return reply::find_marker(text, markers);
}

void ReplyParser::read_reasoning(std::string_view& text, reply::Pieces& pieces) {
  if (skips_space_) text = without_leading(text);
  if (text.empty()) return;
  skips_space_ = false;
  const std::string_view close = framing_->reasoning_close;
  const bool may_call = calls_may_interrupt_ || framing_->blocks == nullptr;
  const reply::Found found = find_in_prose(text, close, may_call);
  const bool at_call = may_call && is_among(found.marker, call_markers_);
  const auto kind = separates_reasoning_ ? ReplyPiece::Kind::kReasoning : ReplyPiece::Kind::kAnswer;
  if (at_call && !calls_may_interrupt_) {
    const std::string_view words =
        separates_reasoning_ ? without_trailing(found.before) : found.before;
    reply::emit(pieces, kind, words);
    text.remove_prefix(words.size());
    matched_bytes_ = 0;
    phase_ = Phase::kMentionOrCalls;
    return;
  }
  const bool ends = at_call || found.marker == close;
  if (separates_reasoning_ && (ends || found.marker.empty())) {
    reply::emit(pieces, kind, take_before(text, found));
  } else {
    reply::emit(pieces, kind, found.before);
    text.remove_prefix(found.before.size());
  }
  if (!at_call) text.remove_prefix(found.marker.size());
  if (!ends) return;
  end_reasoning(pieces);
  if (at_call) phase_ = Phase::kCalls;
}

void ReplyParser::end_reasoning(reply::Pieces& pieces) {
  if (!separates_reasoning_) emit_inline_close(pieces, *framing_);
  skips_space_ = separates_reasoning_;
  phase_ = framing_->blocks != nullptr ? Phase::kHeader : Phase::kAnswerStart;
}

// Reasoning may speak of a call, or draft one. It makes one only if the reply ends with it.
void ReplyParser::read_mention_or_calls(std::string_view& text, reply::Pieces& pieces) {
  // Each match reads the text from its start, so a long one is matched only now and then.
  constexpr size_t kGrowthDivisor = 16;
  if (!is_finished_ && text.size() <= matched_bytes_ + matched_bytes_ / kGrowthDivisor) return;
  matched_bytes_ = text.size();
  if (!calls_) calls_ = std::make_shared<const Pattern>(reply::pattern_of_calls(*syntax_));
  const std::string_view calls = without_leading(text);
  const Pattern::Match match = calls_->match(calls);
  if (!is_finished_ && match != Pattern::Match::kNone) return;
  if (match == Pattern::Match::kWhole) {
    end_reasoning(pieces);
    phase_ = Phase::kCalls;
    return;
  }
  // It is reasoning, so the search goes on from within this marker.
  const std::string_view marker = find_in_prose(calls, {}, true).marker;
  const bool is_hidden = is_among(marker, hidden_markers_);
  const size_t shown = text.size() - calls.size() + (is_hidden ? 0 : 1);
  reply::emit(pieces,
              separates_reasoning_ ? ReplyPiece::Kind::kReasoning : ReplyPiece::Kind::kAnswer,
              text.substr(0, shown));
  text.remove_prefix(shown + (is_hidden ? marker.size() : 0));
  phase_ = Phase::kReasoning;
}

void ReplyParser::read_calls(std::string_view& text, reply::Pieces& pieces) {
  const size_t first = pieces.size();
  read_calls_(text, pieces);
  for (ReplyPiece& piece : std::span(pieces).subspan(first)) {
    if (piece.kind != ReplyPiece::Kind::kCallName) continue;
    const auto tool = std::ranges::find(syntax_->tools, piece.text, &reply::Tool::name);
    if (tool != syntax_->tools.end() && !tool->declared_name.empty()) {
      piece.text = tool->declared_name;
    }
  }
}

void ReplyParser::read_answer_start(std::string_view& text) {
  if (skips_space_ || answer_is_json_) text = without_leading(text);
  if (text.empty()) return;
  if (answer_is_json_ && !requires_call_) {
    // A call takes the place of a JSON answer, so a marker inside one is only data.
    const reply::Found found = reply::find_marker(text, call_markers_);
    if (found.before.empty() && found.marker.empty()) return;
    if (!found.before.empty()) {
      call_markers_.clear();
    } else if (syntax_->json_answer->match(found.marker) != Pattern::Match::kNone) {
      phase_ = Phase::kAnswerOrCall;  // which only the whole can tell
      return;
    }
  }
  phase_ = requires_call_ ? Phase::kCalls : Phase::kAnswer;
}

void ReplyParser::read_answer(std::string_view& text, reply::Pieces& pieces) {
  if (call_markers_.empty() && hidden_markers_.empty()) {
    reply::emit(pieces, ReplyPiece::Kind::kAnswer, text);
    text.remove_prefix(text.size());
    return;
  }
  // Tags that are ordinary text are only that in an answer. A format's own open reasoning again.
  std::string_view delimiter;
  if (!framing_->markup.own_markers.empty()) {
    delimiter = framing_->blocks != nullptr ? framing_->reasoning_close : framing_->reasoning_open;
  }
  const reply::Found found = find_in_prose(text, delimiter, true);
  const bool is_call_marker = is_among(found.marker, call_markers_);
  if (!found.marker.empty() && found.marker != delimiter && !is_call_marker) {
    reply::emit(pieces, ReplyPiece::Kind::kAnswer, found.before);
    text.remove_prefix(found.before.size() + found.marker.size());
    return;
  }
  reply::emit(pieces, ReplyPiece::Kind::kAnswer, take_before(text, found));
  if (is_call_marker) phase_ = Phase::kCalls;
  if (is_call_marker || found.marker.empty()) return;
  text.remove_prefix(delimiter.size());
  if (framing_->blocks == nullptr) return begin_reasoning(pieces);
  phase_ = Phase::kHeader;
}

// Markers inside it are data, so the end of its block counts only as the last thing in the reply.
void ReplyParser::read_json_answer(std::string_view& text, reply::Pieces& pieces) {
  if (!call_markers_.empty()) return read_answer(text, pieces);
  size_t size = text.size();
  if (framing_->blocks != nullptr) {
    size -= std::min(size, framing_->reasoning_close.size());
    size += reply::possible_start(text.substr(size), framing_->reasoning_close);
  }
  reply::emit(pieces, ReplyPiece::Kind::kAnswer, text.substr(0, size));
  text.remove_prefix(size);
}

}  // namespace lathe
