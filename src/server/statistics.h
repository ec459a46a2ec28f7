#pragma once

#include <cstddef>

#include "base/json.h"
#include "engine/event.h"

namespace lathe {
class Tokenizer;
}

// The figures that accompany a reply, in the forms that several APIs share.
namespace lathe::server {

// llama.cpp's `timings`.
Json timings_json(const Usage& usage);
// Its `prompt_progress`.
Json progress_json(const Progressed& progressed);

// JSON has no minus infinity.
double finite_logprob(float logprob);
// `id`, `token`, `logprob` and `bytes`, and a list of the same as `top_logprobs`.
Json score_json(const TokenScore& score, const Tokenizer& tokenizer);

// The same with `prob` and `top_probs`.
Json probabilities_json(const TokenScore& score, const Tokenizer& tokenizer);

// A token's `id` and `piece`. Part of a character is given as its bytes.
Json piece_json(Token token, const Tokenizer& tokenizer);

// Counts the log-probabilities that wait to go out together.
class HeldLogprobs {
 public:
  // Throws `RequestError` once there are too many.
  void add(const TokenScore& score);

 private:
  size_t count_ = 0;
};

}  // namespace lathe::server
