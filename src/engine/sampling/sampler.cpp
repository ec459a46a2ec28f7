#include "engine/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <unordered_map>

#include "engine/sampling/truncation.h"

namespace lathe {
namespace {

// SplitMix64's step: every bit of the result depends on every bit of the input.
uint64_t scramble(uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

double uniform_of(uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

double gumbel_noise(uint64_t bits) { return -std::log(-std::log(uniform_of(bits))); }

// The noise is at most -log(1 - uniform), and with n leading ones, 1 - uniform is 2^-(n + 1) or
// more.
double most_gumbel_noise(uint64_t bits) { return 0.7 * (std::countl_one(bits) + 1); }

uint64_t random_seed() {
  std::random_device device;
  return (static_cast<uint64_t>(device()) << 32) | device();
}

std::unordered_map<Token, size_t> count_tokens(std::span<const Token> tokens) {
  std::unordered_map<Token, size_t> counts;
  for (const Token token : tokens) {
    if (token >= 0) ++counts[token];
  }
  return counts;
}

// Bans each token that has followed the last `size - 1` tokens before.
void ban_repeated_ngrams(size_t size, std::span<const Token> history, std::span<float> logits) {
  if (size == 0 || size > history.size()) return;
  const std::span<const Token> start = history.last(size - 1);
  for (size_t at = 0; at + size <= history.size(); ++at) {
    const Token next = history[at + size - 1];
    if (next < 0 || !std::equal(start.begin(), start.end(), history.begin() + at)) continue;
    logits[next] = -HUGE_VALF;
  }
}

}  // namespace

TokenScore Draw::score(size_t alternatives) const {
  TokenScore score{{token, 0}, {}};
  std::vector<Candidate> scaled{{token, 0}};
  if (temperature > 0) {
    scaled = candidates;
    const float peak = std::ranges::min(scaled, likelier).logit;
    for (Candidate& candidate : scaled) candidate.logit = (candidate.logit - peak) / temperature;
  }
  const float normalizer = normalizer_of(scaled);
  const size_t count = std::min(alternatives, scaled.size());
  std::partial_sort(scaled.begin(), scaled.begin() + count, scaled.end(), likelier);
  for (size_t rank = 0; rank < scaled.size(); ++rank) {
    const TokenLogprob entry{scaled[rank].token, scaled[rank].logit - normalizer};
    if (entry.token == token) score.chosen = entry;
    if (rank < count && std::exp(entry.logprob) > 0) score.top.push_back(entry);
  }
  return score;
}

Sampler::Sampler(const kernels::Kernels& kernels, SamplingOptions options, size_t prompt_tokens,
                 Spelling spelling)
    : kernels_(kernels),
      options_(std::move(options)),
      prompt_tokens_(prompt_tokens),
      seed_(options_.seed ? *options_.seed : random_seed()),
      spelling_(std::move(spelling)),
      mirostat_(options_.mirostat) {}

bool Sampler::adjusts_logits() const {
  return !options_.logit_bias.empty() || options_.repeat_penalty != 1 ||
         options_.presence_penalty != 0 || options_.frequency_penalty != 0 ||
         options_.no_repeat_ngram_size != 0 || options_.dry.multiplier != 0;
}

// Typical sampling and XTC may drop the likeliest token before the temperature is applied.
bool Sampler::takes_likeliest() const {
  return options_.temperature == 0 &&
         (mirostat_.is_on() || (options_.typical_p >= 1 && options_.xtc_probability == 0));
}

uint8_t Sampler::likeliest_needed() const {
  const size_t count = takes_likeliest() ? 1 : mirostat_.is_on() ? 0 : options_.top_k;
  return adjusts_logits() || count > UINT8_MAX ? 0 : count;
}

void Sampler::adjust(std::span<float> logits, std::span<const Token> history) const {
  for (const auto& [token, bias] : options_.logit_bias) logits[token] += bias;
  const auto recent = history.last(std::min(options_.repeat_last_n, history.size()));
  for (const auto& [token, count] : count_tokens(recent)) {
    float& logit = logits[token];
    logit = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
  }
  for (const auto& [token, count] : count_tokens(history.subspan(prompt_tokens_))) {
    logits[token] -= options_.presence_penalty + options_.frequency_penalty * count;
  }
  ban_repeated_ngrams(options_.no_repeat_ngram_size, history, logits);
  if (options_.dry.multiplier != 0) penalize_repeats(options_.dry, history, spelling_, logits);
}

std::vector<Candidate> Sampler::truncate(std::span<const float> logits) const {
  const bool greedy = takes_likeliest();
  std::vector<Candidate> candidates =
      likeliest(logits, greedy ? 1 : std::max<size_t>(options_.top_k, 1));
  const float peak = candidates.front().logit;
  if (!std::isfinite(peak))
    fail<NoTokenLeft>(
        "no_repeat_ngram_size, logit_bias and the penalties leave no token to choose");
  if (greedy) return candidates;
  if (mirostat_.is_on()) return mirostat_.truncate(kernels_, logits, peak, options_.temperature);

  if (options_.typical_p < 1) {
    if (options_.top_k == 0) candidates = logits_from(logits, -HUGE_VALF);
    keep_typical(candidates, options_.typical_p);
  }
  float least = candidates.front().logit + std::log(options_.min_p);
  if (options_.top_k != 0 || options_.typical_p < 1) {
    if (options_.top_p < 1) keep_nucleus(candidates, normalizer_of(candidates), options_.top_p);
    std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.logit < least; });
    return candidates;
  }
  if (options_.top_p >= 1) return logits_from(logits, least);

  // Tokens this unlikely cannot add up to the mass outside the nucleus, so they need no sorting.
  const float normalizer = kernels_.log_sum_exp(logits.data(), logits.size());
  least = std::max(least, normalizer + std::log((1 - options_.top_p) / logits.size()));
  candidates = logits_from(logits, std::min(least, peak));
  std::sort(candidates.begin(), candidates.end(), likelier);
  keep_nucleus(candidates, normalizer, options_.top_p);
  return candidates;
}

Draw Sampler::draw(std::span<const float> logits, std::span<const Token> history,
                   const Mask& mask) const {
  // Kept, since fresh memory for a large vocabulary costs more than the copy.
  thread_local std::vector<float> masked;
  thread_local std::vector<float> adjusted;
  if (mask) {
    masked.assign(logits.begin(), logits.end());
    mask(masked);
    logits = masked;
  }
  if (!adjusts_logits()) return choose(logits, history.size());
  adjusted.assign(logits.begin(), logits.end());
  adjust(adjusted, history);
  const auto possible = [](float logit) { return logit > -HUGE_VALF; };
  const bool bans_give_way = mask && std::none_of(adjusted.begin(), adjusted.end(), possible);
  return choose(bans_give_way ? masked : adjusted, history.size());
}

void Sampler::commit(const Draw& drawn) {
  if (mirostat_.is_on()) mirostat_.learn(drawn.score(0).chosen.logprob);
}

Draw Sampler::choose(std::span<const float> logits, size_t position) const {
  std::vector<Candidate> candidates = truncate(logits);
  const uint64_t stream = scramble(scramble(seed_) + position);
  // XTC's coin has the noise of the token -1, which is no other's.
  if (!mirostat_.is_on() && uniform_of(scramble(stream - 1)) < options_.xtc_probability) {
    exclude_top_choices(candidates, options_.xtc_threshold);
  }
  Token chosen = candidates.front().token;
  double best = -HUGE_VAL;
  for (const Candidate& candidate : candidates) {
    const uint64_t bits = scramble(stream + candidate.token);
    if (candidate.logit + options_.temperature * most_gumbel_noise(bits) <= best) continue;
    const double score = candidate.logit + options_.temperature * gumbel_noise(bits);
    if (score <= best) continue;
    best = score;
    chosen = candidate.token;
  }
  return {chosen, std::move(candidates), options_.temperature};
}

}  // namespace lathe
