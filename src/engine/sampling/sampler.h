#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/request.h"
#include "engine/sampling/dry.h"
#include "engine/sampling/logits.h"
#include "engine/sampling/mirostat.h"

namespace lathe {

class NoTokenLeft : public Error {
 public:
  using Error::Error;
};

// A chosen token, and those that truncation left to choose from.
struct Draw {
  Token token = 0;
  std::vector<Candidate> candidates;
  float temperature = 0;

  // The log-probabilities with which it was drawn. Tokens that had no chance are left out.
  TokenScore score(size_t alternatives) const;
};

// Chooses by Gumbel-max, with noise that is a pure function of seed, position and token. A draw
// changes nothing until it is committed, so it may be made again, or as a guess.
class Sampler {
 public:
  // Only DRY needs `spelling`.
  Sampler(const kernels::Kernels& kernels, SamplingOptions options, size_t prompt_tokens,
          Spelling spelling = {});

  // Sets the logits of the tokens that are not allowed to minus infinity.
  using Mask = std::function<void(std::span<float> logits)>;

  // The token that follows `history`, which is the prompt and then what was generated; its negative
  // entries are no tokens. Where bans leave none that `mask` allows, the bans give way.
  // Throws `NoTokenLeft` if they leave none at all.
  Draw draw(std::span<const float> logits, std::span<const Token> history,
            const Mask& mask = {}) const;
  // Call for each token of the reply, in order, before the next is drawn.
  void commit(const Draw& drawn);

  // How many of the largest logits decide the choice, or 0 if it may depend on any.
  uint8_t likeliest_needed() const;

 private:
  bool adjusts_logits() const;
  void adjust(std::span<float> logits, std::span<const Token> history) const;
  bool takes_likeliest() const;
  Draw choose(std::span<const float> logits, size_t position) const;
  std::vector<Candidate> truncate(std::span<const float> logits) const;

  const kernels::Kernels& kernels_;
  SamplingOptions options_;
  size_t prompt_tokens_;
  uint64_t seed_;
  Spelling spelling_;
  Mirostat mirostat_;
};

}  // namespace lathe
