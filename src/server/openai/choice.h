#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/event.h"
#include "engine/request.h"
#include "server/reply_blocks.h"

namespace lathe::server::openai {

struct Prompt {
  Request request;
  std::optional<std::string> echo;  // the text that each of its choices begins with
  ReplyParser parser;
};

struct ScoredToken {
  Token token = 0;
  std::optional<TokenScore> score;  // a prompt's first token has none
  size_t offset = 0;                // in characters, into the choice's whole text
};

// A stretch of one choice: what a chunk holds, or all of it.
struct Part {
  std::string text;
  std::string reasoning;
  std::vector<ReplyBlock> calls;    // only the first stretch of each has its id and name
  std::vector<ScoredToken> tokens;  // if log-probabilities were asked for
  std::optional<ReplyEnd> finish;
};

// Gathers one generation's events. A stream takes the part after each event and a whole reply
// takes it once, so the two cannot differ.
class Choice final : private ReplySink {
 public:
  Choice(const Prompt& prompt, const Tokenizer& tokenizer);

  void add(PromptScored scored);
  void add(const Generated& generated);
  void add(const Finished& finished);

  bool has_news() const;
  const Part& waiting() const { return part_; }
  Part take();

 private:
  void open(const ReplyBlock& block) override;
  void append(const ReplyBlock& block, const std::string& text) override;
  void add_token(Token token, std::optional<TokenScore> score, std::string_view bytes);

  const Prompt& prompt_;
  const Tokenizer& tokenizer_;
  Part part_;
  size_t characters_ = 0;
  std::string unfinished_;  // the start of a character that a later token may complete
};

}  // namespace lathe::server::openai
