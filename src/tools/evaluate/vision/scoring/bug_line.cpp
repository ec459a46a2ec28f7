#include <algorithm>
#include <utility>

#include "tools/evaluate/vision/scoring/mentions.h"
#include "tools/evaluate/vision/scoring/readers.h"

namespace lathe::vision_suite {
namespace {

constexpr std::string_view kBugWords = "bug bugs buggy answer";
constexpr std::string_view kFaultWords =
    "error mistake wrong incorrect incorrectly issue problem fault faulty flaw typo reversed "
    "inverted";

// The values of "line 4", "the fourth line", "Bug: 4" or "lines 4 or 5".
std::vector<Mention> find_line_numbers(const Sentence& sentence) {
  std::vector<Mention> found;
  bool is_expected = sentence.size() == 1;
  for (size_t at = 0; at < sentence.size(); ++at) {
    const bool is_number = sentence.is(at, Word::Type::kNumber);
    const bool is_ordinal = sentence.is(at, Word::Type::kOrdinal);
    const bool starts_remark =
        sentence.is(at - 1, "(") || (sentence.is(at - 1, "-") && sentence.is(at, "0"));
    const bool joins =
        !found.empty() && (is_number || is_ordinal) && !starts_remark &&
        sentence.has_only(found.back().end, at,
                          ", / - or and to maybe perhaps possibly else on in the line (");
    if (joins) {
      found.back().end = at + 1;
      found.back().values.push_back(sentence[at].text);
    } else if ((is_number && is_expected) || (is_ordinal && sentence.is(at + 1, "line or"))) {
      const bool denied = sentence.has(at - std::min<size_t>(at, 3), at, "not") ||
                          sentence.is(at - 2, "after before");
      const bool is_pronoun = sentence[at].spelled && sentence.is(at + 1, Word::Type::kText) &&
                              !sentence.is(at - 1, "line");
      if (!denied && !is_pronoun) found.push_back({at, at + 1, {}, {sentence[at].text}});
    }
    is_expected = sentence.is(at, "line lines l") || sentence.is(at, kBugWords) ||
                  (is_expected && sentence.is(at, ": | - ( is number no at on in"));
  }
  return found;
}

// The nearest to `cue`, and one in the same clause before any other.
const Mention* nearest_number(const Sentence& sentence, const std::vector<Mention>& numbers,
                              size_t cue) {
  const auto next = std::ranges::partition_point(
      numbers, [cue](const Mention& number) { return number.begin < cue; });
  if (next == numbers.begin()) return next == numbers.end() ? nullptr : &*next;
  const Mention& previous = *(next - 1);
  if (next == numbers.end()) return &previous;
  const auto distance = [&](size_t begin, size_t end) {
    return std::pair(sentence.has(begin, end, kClauseBreaks), end - begin);
  };
  return distance(previous.end - 1, cue) < distance(cue, next->begin) ? &previous : &*next;
}

// Nothing but linking words stands between the two.
bool is_linked(const Sentence& sentence, const Mention& number, size_t cue) {
  const size_t begin = number.begin > cue ? cue + 1 : number.end;
  return sentence.has_only(begin, std::max(number.begin, cue),
                           ": | - ( the a it that is be may might could also actually probably "
                           "likely lies occurs located "
                           "found has contains with there on in at line lines l number no");
}

// As in "has no bug", "I don't think the bug is" and "bug-free".
bool is_ruled_out(const Sentence& sentence, size_t cue) {
  constexpr size_t kReach = 3;
  for (size_t back = 1; back <= kReach && !sentence.is(cue - back, kClauseBreaks); ++back) {
    if (sentence.is(cue - back, "no not")) return true;
  }
  return sentence.is(cue + 1, "free");
}

// The numbers that the sentence gives for `cues`, or as a second thought after an earlier answer.
void add_lines_called(const Sentence& sentence, std::string_view cues, bool plainly,
                      Claims& claims) {
  const std::vector<Mention> numbers = find_line_numbers(sentence);
  const Mention* last = nullptr;
  for (size_t at = 0; at < sentence.size() && !numbers.empty(); ++at) {
    const Mention* number = nearest_number(sentence, numbers, at);
    if (sentence.is(at, cues) && !is_ruled_out(sentence, at)) {
      if (plainly && !is_linked(sentence, *number, at)) continue;
    } else if (!claims.empty() && (sentence.is(at, kDoubts) || sentence.is(at, "or"))) {
      if (number->begin < at && number != &numbers.back()) ++number;
      if (!is_linked(sentence, *number, sentence.is(at + 1, ",") ? at + 1 : at)) continue;
    } else {
      continue;
    }
    if (number != last) claims.insert(claims.end(), number->values.begin(), number->values.end());
    last = number;
  }
}

Claims lines_called(const std::vector<Sentence>& sentences, std::string_view cues, bool plainly) {
  Claims claims;
  std::vector<Word> heading;  // such as "Bug:", which is read as the start of the next sentence
  for (Sentence sentence : sentences) {
    const bool is_heading = sentence.count_text(0, sentence.size()) <= 3 &&
                            sentence.has(0, sentence.size(), cues) &&
                            find_line_numbers(sentence).empty();
    std::vector<Word> next_heading = is_heading ? sentence.words : std::vector<Word>();
    sentence.words.insert(sentence.words.begin(), heading.begin(), heading.end());
    add_lines_called(sentence, cues, plainly, claims);
    heading = std::move(next_heading);
  }
  return claims;
}

// What comes before the form that the prompt asks for is the working.
std::vector<Sentence> from_the_verdict(std::vector<Sentence> sentences) {
  const auto verdict = std::ranges::find_if(sentences, [](const Sentence& sentence) {
    return sentence.is(0, "bug") && sentence.is(1, ":") && sentence.is(2, "line") &&
           sentence.is(3, Word::Type::kNumber);
  });
  if (verdict != sentences.end()) sentences.erase(sentences.begin(), verdict);
  return sentences;
}

}  // namespace

// An explanation names other lines too, so the plainest statements count and the rest do not.
Claims read_bug_line(std::string_view reply) {
  const std::vector<Sentence> sentences = from_the_verdict(split_sentences(reply));
  for (const bool plainly : {true, false}) {
    for (const std::string_view cues : {kBugWords, kFaultWords}) {
      Claims called = lines_called(sentences, cues, plainly);
      if (!called.empty()) return called;
    }
  }
  Claims claims;
  for (const Sentence& sentence : sentences) {
    // To describe a line is not to blame it.
    const bool is_bare = std::ranges::all_of(sentence.words, [](const Word& word) {
      return word.type != Word::Type::kText ||
             is_in_list(word.text, "it is on in the line lines or and");
    });
    const bool blames =
        is_bare || sentence.has(0, sentence.size(), "should must instead change replace fix");
    if (!blames || sentence.has(0, sentence.size(), "def correct fine no ok stay")) continue;
    for (const Mention& number : find_line_numbers(sentence)) {
      claims.insert(claims.end(), number.values.begin(), number.values.end());
    }
  }
  return claims;
}

}  // namespace lathe::vision_suite
