#include "server/request_fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/tokenizer.h"

namespace lathe::server {
namespace {

// What llama.cpp's and vLLM's clients send for "no limit" or "any".
constexpr int64_t kUnset = -1;

// OpenAI's API bans a token with -100, and llama.cpp's with false.
float read_bias(const Field& bias) {
  constexpr float kBan = -std::numeric_limits<float>::infinity();
  if (bias && bias.json() == false) return kBan;
  return bias.number() <= -100 ? kBan : bias.number();
}

// {"15043": 1.5}, or llama.cpp's [[15043, 1.5]].
std::vector<std::pair<Token, float>> read_logit_bias(const Field& field, const Service& service) {
  const size_t vocabulary_size = service.engine.vocabulary_size();
  if (field.json().size() > vocabulary_size) field.reject("has more entries than there are tokens");
  std::vector<std::pair<Token, float>> biases;
  if (field.is_array()) {
    for (const Field& pair : field) {
      pair.expect(pair.is_array() && pair.size() == 2, "a token id and its bias");
      biases.emplace_back(read_token(pair.at(0), service), read_bias(pair.at(1)));
    }
    return biases;
  }
  for (const auto& [key, bias] : field.members()) {
    size_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size() || id >= vocabulary_size) {
      field.reject(fmt::format("must have token ids below {} as its keys", vocabulary_size));
    }
    biases.emplace_back(static_cast<Token>(id), read_bias(bias));
  }
  return biases;
}

std::optional<uint64_t> read_seed(const Field& seed) {
  if (seed.json().is_number_unsigned()) return seed.json().get<uint64_t>();
  const int64_t value = seed.integer(std::numeric_limits<int64_t>::min());
  if (value == kUnset) return std::nullopt;
  return static_cast<uint64_t>(value);
}

// The engine checks the ranges.
SamplingOptions read_sampling(const Field& body, const Service& service) {
  SamplingOptions sampling = service.options.defaults.sampling;
  const auto update = [&](const char* name, float& value) { value = body[name].number_or(value); };
  update("temperature", sampling.temperature);
  update("top_p", sampling.top_p);
  update("min_p", sampling.min_p);
  update("repeat_penalty", sampling.repeat_penalty);
  update("presence_penalty", sampling.presence_penalty);
  update("frequency_penalty", sampling.frequency_penalty);
  if (const Field top_k = body["top_k"]) {
    sampling.top_k = std::max<int64_t>(top_k.integer(kUnset), 0);
  }
  if (const Field window = body["repeat_last_n"]) {
    const int64_t count = window.integer(kUnset);
    sampling.repeat_last_n = count == kUnset ? service.engine.context_size() : count;
  }
  if (const Field size = body["no_repeat_ngram_size"])
    sampling.no_repeat_ngram_size = size.integer(0);
  if (const Field seed = body["seed"]) sampling.seed = read_seed(seed);
  if (const Field bias = body["logit_bias"]) sampling.logit_bias = read_logit_bias(bias, service);
  return sampling;
}

}  // namespace

Request read_request(const Field& body, const Service& service) {
  body["grammar"].refuse("is not supported; give a JSON schema instead");
  Request request = service.options.defaults;
  request.sampling = read_sampling(body, service);
  // A later name wins over an earlier one.
  for (const char* name : {"n_predict", "max_tokens", "max_completion_tokens"}) {
    if (!body[name]) continue;
    if (const int64_t limit = body[name].integer(kUnset); limit != kUnset) {
      request.max_tokens = limit;
    }
  }
  if (const Field stop = body["stop"]) request.stop = read_stops(stop);
  request.ignore_eos = body["ignore_eos"].boolean_or(request.ignore_eos);
  request.reuse_prefix = body["cache_prompt"].boolean_or(request.reuse_prefix);
  read_depth(body, request);
  return request;
}

void read_depth(const Field& body, Request& request) {
  if (const Field loops = body["loops"]) request.loops = loops.integer(1);
  if (const Field threshold = body["exit_threshold"]) request.exit_threshold = threshold.number();
}

std::vector<std::string> read_stops(const Field& field) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (!stop.string().empty()) stops.push_back(stop.string());
  };
  if (field.is_string()) {
    add(field);
    return stops;
  }
  field.expect(field.is_array(), "a string or a list of strings");
  for (const Field& stop : field) add(stop);
  return stops;
}

std::optional<size_t> read_top_logprobs(const Field& body) {
  const Field top = body["top_logprobs"];
  const size_t count = top ? top.integer(0, kMaxTopLogprobs) : 0;
  if (body["logprobs"].boolean_or(false)) return count;
  if (count > 0) top.reject("needs logprobs to be true");
  return std::nullopt;
}

void refuse_other_samplers(const Field& body) {
  constexpr std::array<std::pair<const char*, float>, 6> kOff{{{"mirostat", 0},
                                                               {"typical_p", 1},
                                                               {"tfs_z", 1},
                                                               {"dynatemp_range", 0},
                                                               {"dry_multiplier", 0},
                                                               {"xtc_probability", 0}}};
  for (const auto& [name, off] : kOff) {
    if (body[name].number_or(off) == off) continue;
    body[name].reject(fmt::format("is not supported; leave it out or set it to {}", off));
  }
}

Token read_token(const Field& id, const Service& service) {
  const auto last = static_cast<int64_t>(service.engine.vocabulary_size()) - 1;
  return static_cast<Token>(id.integer(0, last));
}

}  // namespace lathe::server
