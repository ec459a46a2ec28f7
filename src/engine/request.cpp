#include "engine/request.h"

#include <algorithm>
#include <cmath>

namespace lathe {
namespace {

void require_range(const char* field, float value, float least, float most) {
  if (value >= least && value <= most) return;
  throw RequestError(field,
                     fmt::format("{} must be from {} to {}, not {}", field, least, most, value));
}

void require_token(const char* field, Token token, size_t vocabulary_size) {
  if (token >= 0 && static_cast<size_t>(token) < vocabulary_size) return;
  throw RequestError(
      field, fmt::format("{} has the token id {}, but this model's ids run from 0 to {}", field,
                         token, vocabulary_size - 1));
}

void validate_dry(const DryOptions& dry) {
  require_range("dry_multiplier", dry.multiplier, 0, 1e6F);
  require_range("dry_base", dry.base, 1, 100);
  require_range("dry_allowed_length", dry.allowed_length, 0, DryOptions::kLongestRepeat);
  const auto fits = [](const std::string& breaker) {
    return !breaker.empty() && breaker.size() <= DryOptions::kMaxBreakerBytes;
  };
  if (dry.breakers.size() <= DryOptions::kMaxBreakers && std::ranges::all_of(dry.breakers, fits))
    return;
  throw RequestError("dry_sequence_breakers",
                     fmt::format("dry_sequence_breakers takes at most {} strings of 1 to {} bytes",
                                 DryOptions::kMaxBreakers, DryOptions::kMaxBreakerBytes));
}

}  // namespace

void validate_stops(const std::vector<std::string>& stops) {
  if (stops.size() > kMaxStopStrings) {
    throw RequestError("stop", fmt::format("stop takes at most {} strings", kMaxStopStrings));
  }
  for (const std::string& stop : stops) {
    if (!stop.empty() && stop.size() <= kMaxStopStringBytes) continue;
    throw RequestError("stop",
                       fmt::format("a stop string must have 1 to {} bytes", kMaxStopStringBytes));
  }
}

ContextOverflow::ContextOverflow(size_t prompt_tokens, size_t context_size)
    : RequestError("prompt",
                   fmt::format("the request ({} tokens, and one for the reply) exceeds the "
                               "available context size ({} tokens); shorten it or raise --ctx-size",
                               prompt_tokens, context_size)),
      prompt_tokens_(prompt_tokens),
      context_size_(context_size) {}

void validate(const SamplingOptions& sampling) {
  require_range("temperature", sampling.temperature, 0, 100);
  require_range("top_p", sampling.top_p, 0, 1);
  require_range("min_p", sampling.min_p, 0, 1);
  require_range("typical_p", sampling.typical_p, 0, 1);
  require_range("xtc_probability", sampling.xtc_probability, 0, 1);
  require_range("xtc_threshold", sampling.xtc_threshold, 0, 1);
  validate_dry(sampling.dry);
  require_range("mirostat", sampling.mirostat.version, 0, 2);
  require_range("mirostat_tau", sampling.mirostat.tau, 0, 100);
  require_range("mirostat_eta", sampling.mirostat.eta, 0, 100);
  require_range("repeat_penalty", sampling.repeat_penalty, 0.01F, 100);
  require_range("presence_penalty", sampling.presence_penalty, -100, 100);
  require_range("frequency_penalty", sampling.frequency_penalty, -100, 100);
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (bias != -HUGE_VALF) require_range("logit_bias", bias, -1e6F, 1e6F);
  }
}

std::string cache_owner(const Request& request) {
  if (request.adapter_scale == 1) return request.owner;
  return fmt::format("{}\n{}", request.owner, request.adapter_scale + 0.0F);  // -0 becomes 0
}

std::string owner_behind(const std::string& cache_owner) {
  return cache_owner.substr(0, cache_owner.find('\n'));
}

void validate(const Request& request, size_t vocabulary_size, size_t context_size) {
  validate(request.sampling);
  std::vector<bool> banned(request.sampling.logit_bias.empty() ? 0 : vocabulary_size);
  for (const auto& [token, bias] : request.sampling.logit_bias) {
    require_token("logit_bias", token, vocabulary_size);
    if (bias == -HUGE_VALF) banned[token] = true;
  }
  if (!banned.empty() && banned == std::vector(vocabulary_size, true)) {
    throw RequestError("logit_bias", "logit_bias bans every token");
  }
  validate_stops(request.stop);
  for (const Token token : request.stop_tokens) {
    require_token("stop_token_ids", token, vocabulary_size);
  }
  require_range("exit_threshold", request.exit_threshold.value_or(1), 0, 1);
  require_range("lora", request.adapter_scale, -kMaxAdapterScale, kMaxAdapterScale);
  require_range("top_logprobs", request.top_logprobs.value_or(0), 0, kMaxTopLogprobs);

  if (request.prompt.empty()) throw RequestError("prompt", "prompt must have at least one token");
  if (request.state_query && request.state_query->first_pooled >= request.prompt.size())
    throw RequestError("prompt", "prompt has no token to pool");
  for (const Token token : request.prompt) require_token("prompt", token, vocabulary_size);
  if (request.prompt.size() + (request.max_tokens == 0 || request.state_query ? 0 : 1) >
      context_size) {
    throw ContextOverflow(request.prompt.size(), context_size);
  }
}

}  // namespace lathe
