#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/event.h"
#include "server/openai/job.h"

namespace lathe::server::openai {

struct ScoredToken {
  Token token = 0;
  std::optional<TokenScore> score;  // a prompt's first token has none
  size_t offset = 0;                // in characters, into the choice's whole text
};

// A stretch of one choice: what a chunk holds, or all of it.
struct Part {
  std::string text;
  std::vector<ScoredToken> tokens;  // if log-probabilities were asked for
  std::optional<FinishReason> finish;
};

// Gathers one generation's events. A stream takes the part after each event and a whole reply
// takes it once, so the two cannot differ.
class Choice {
 public:
  Choice(const Prompt& prompt, const Tokenizer& tokenizer);

  void add(PromptScored scored);
  void add(Generated generated);
  void add(const Finished& finished) { part_.finish = finished.reason; }

  bool has_news() const { return !part_.text.empty() || !part_.tokens.empty(); }
  Part take();

 private:
  void add_token(Token token, std::optional<TokenScore> score, std::string_view bytes);

  const Prompt& prompt_;
  const Tokenizer& tokenizer_;
  Part part_;
  size_t characters_ = 0;
  std::string unfinished_;  // the start of a character that a later token may complete
};

}  // namespace lathe::server::openai
