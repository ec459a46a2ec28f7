#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/token.h"

namespace lathe {

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
  bool operator==(const TokenLogprob&) const = default;
};

// Taken from the model's own distribution, before bias, penalties, truncation and temperature,
// unless the request `scores_after_sampling`.
struct TokenScore {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // likeliest first
  bool operator==(const TokenScore&) const = default;
};

struct Usage {
  size_t prompt_tokens = 0;  // includes the cached ones
  size_t cached_tokens = 0;
  size_t encoded_images = 0;  // those that no cache held
  size_t generated_tokens = 0;
  double prompt_seconds = 0;      // from leaving the queue to the first token
  double generation_seconds = 0;  // from the first token to the last
  size_t drafted_tokens = 0;      // guesses, of which early loops count one a token
  size_t accepted_tokens = 0;     // those that were right
  size_t drafts = 0;              // runs of guesses that were checked together
  size_t loops = 0;  // the generated tokens' exit loops added up; 0 unless the model loops

  Usage& operator+=(const Usage& other);
  double prompt_rate() const;  // tokens per second, or 0 if nothing was timed
  double generation_rate() const;
  std::optional<double> mean_loops() const;
};

// Before each pass over the prompt, and once it is all computed.
struct Progressed {
  Usage usage;  // so far: its `prompt_tokens` are those that are cached or computed
  size_t total = 0;
};

// `scores[i]` is for `prompt[first_scored + i]`.
struct PromptScored {
  std::vector<TokenScore> scores;
};

// One for each sampled token, including a token that ends the reply.
struct Generated {
  Token token = 0;
  // Valid UTF-8 that is now safe to show; joined, these are the reply. Half a character, or the
  // possible start of a stop string, waits for a later token. Control tokens add nothing.
  std::string text;
  std::optional<TokenScore> score;
  Usage usage = {};  // so far
};

// One vector for each position of the prompt, or one for all if they were pooled.
struct Embedded {
  std::vector<std::vector<float>> vectors;
};

enum class FinishReason { kEndToken, kStopString, kMaxTokens, kContextFull, kCancelled };

struct Finished {
  FinishReason reason = FinishReason::kEndToken;
  Usage usage;
  std::string stop_string = {};  // the one that matched
};

struct Failed {
  std::string message;
};

// A request's last event is `Finished` or `Failed`.
using Event = std::variant<Progressed, PromptScored, Generated, Embedded, Finished, Failed>;

}  // namespace lathe
