#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lathe {

class Pattern;

struct ReplyPiece {
  enum class Kind {
    kReasoning,
    kAnswer,
    kCallName,       // starts the next tool call, and is the whole name
    kCallArguments,  // part of the JSON object of the call that was started last
  };

  Kind kind;
  std::string text;  // valid UTF-8, and not empty
  bool operator==(const ReplyPiece&) const = default;
};

namespace reply {

struct Found;
struct Framing;
struct Syntax;
using Pieces = std::vector<ReplyPiece>;
// Reads a reply from its first call on. It takes what it can from the front of `text`, and is shown
// the rest again with what follows. A copy has a state of its own.
using CallReader = std::function<void(std::string_view& text, Pieces& pieces)>;

}  // namespace reply

// Splits a reply into reasoning, answer and tool calls as it arrives. Joined by kind, the pieces
// are the same however the text was cut. By default, everything is answer.
class ReplyParser {
 public:
  ReplyParser() = default;
  explicit ReplyParser(const reply::Syntax& syntax);

  std::vector<ReplyPiece> add(std::string_view text);
  // Gives what was held back as the possible start of a marker.
  std::vector<ReplyPiece> finish();
  // Whether replies hold markers that mean nothing to a reader, even with their reasoning left in.
  bool hides_markers() const { return !hidden_markers_.empty(); }

 private:
  enum class Phase {
    kStart,
    kHeader,
    kReasoning,
    kMentionOrCalls,
    kAnswerStart,
    kAnswerOrCall,
    kAnswer,
    kCalls
  };

  reply::Pieces read(std::string_view characters);
  void read_phase(std::string_view& text, reply::Pieces& pieces);
  void read_start(std::string_view& text, reply::Pieces& pieces);
  void read_header(std::string_view& text, reply::Pieces& pieces);
  void begin_reasoning(reply::Pieces& pieces);
  void read_reasoning(std::string_view& text, reply::Pieces& pieces);
  void end_reasoning(reply::Pieces& pieces);
  void read_mention_or_calls(std::string_view& text, reply::Pieces& pieces);
  void read_calls(std::string_view& text, reply::Pieces& pieces);
  void read_answer_start(std::string_view& text);
  void read_answer(std::string_view& text, reply::Pieces& pieces);
  void read_json_answer(std::string_view& text, reply::Pieces& pieces);
  reply::Found find_in_prose(std::string_view text, std::string_view delimiter,
                             bool may_call) const;
  bool is_unframed_answer(std::string_view header) const;

  const reply::Framing* framing_ = nullptr;
  std::vector<std::string_view> hidden_markers_;
  bool separates_reasoning_ = true;
  bool requires_call_ = false;
  bool answer_is_json_ = false;
  bool calls_are_blocks_ = false;
  bool calls_may_interrupt_ = false;
  std::vector<std::string> call_markers_;
  reply::CallReader read_calls_;
  std::shared_ptr<const reply::Syntax> syntax_;  // if the reply may hold calls
  std::shared_ptr<const Pattern> calls_;         // made when reasoning first seems to hold one

  Phase phase_ = Phase::kAnswer;
  bool skips_space_ = false;
  bool has_reasoning_block_ = false;
  bool has_answer_block_ = false;
  bool is_finished_ = false;
  size_t matched_bytes_ = 0;  // how much of `held_` is known to be the beginning of calls
  std::string held_;
  std::string unfinished_;  // the start of a character
};

}  // namespace lathe
