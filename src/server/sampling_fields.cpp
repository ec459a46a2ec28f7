#include "server/sampling_fields.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/numbers.h"
#include "base/strings.h"
#include "server/request_fields.h"
#include "text/tokenizer.h"

namespace lathe::server {
namespace {

constexpr size_t kMaxBiasedTextBytes = 1'000'000;

// OpenAI's API bans a token with -100, and llama.cpp's with false.
float read_bias(const Field& bias) {
  if (bias && bias.json() == false) return -HUGE_VALF;
  return bias.number() <= -100 ? -HUGE_VALF : bias.number();
}

class BiasReader {
 public:
  BiasReader(const Field& field, const Service& service) : field_(field), service_(service) {}

  // {"15043": 1.5, "Hello": 1.5}, or llama.cpp's [[15043, 1.5], ["Hello", 1.5]].
  std::vector<std::pair<Token, float>> read() {
    const size_t vocabulary_size = service_.engine.vocabulary_size();
    if (field_.json().size() > vocabulary_size)
      field_.reject("has more entries than there are tokens");
    if (field_.is_array()) {
      for (const Field& pair : field_) add_pair(pair);
      return std::move(biases_);
    }
    for (const auto& [key, bias] : field_.members()) {
      const std::string_view digits = key.substr(key.starts_with('-') ? 1 : 0);
      if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos) {
        add_text(key, bias);
        continue;
      }
      const size_t id = read_decimal<size_t>(key).value_or(SIZE_MAX);
      if (id >= vocabulary_size) {
        field_.reject(fmt::format("must have token ids below {} as its keys", vocabulary_size));
      }
      biases_.emplace_back(static_cast<Token>(id), read_bias(bias));
    }
    return std::move(biases_);
  }

 private:
  void add_pair(const Field& pair) {
    pair.expect(pair.is_array() && pair.size() == 2, "a token id or a text, and its bias");
    if (pair.at(0).is_string()) return add_text(pair.at(0).string(), pair.at(1));
    biases_.emplace_back(read_token(pair.at(0), service_), read_bias(pair.at(1)));
  }

  // The entry's own name would put the text into the log.
  float amount_for_text(const Field& bias) const {
    try {
      return read_bias(bias);
    } catch (const RequestError&) {
      field_.reject("must give each text a number in range, or false");
    }
  }

  void add_text(std::string_view text, const Field& bias) {
    text_bytes_ += text.size();
    if (text.empty() || text_bytes_ > kMaxBiasedTextBytes) {
      field_.reject(fmt::format("takes no empty text, and {} bytes in all", kMaxBiasedTextBytes));
    }
    const float amount = amount_for_text(bias);
    const Tokenizer& tokenizer = service_.engine.tokenizer();
    try {
      for (const Token token : tokenizer.encode(text, Tokenizer::Specials::kAsText)) {
        biases_.emplace_back(token, amount);
      }
    } catch (const Error& error) {
      field_.reject(fmt::format("cannot be tokenized: {}", error.what()));
    }
  }

  const Field& field_;
  const Service& service_;
  std::vector<std::pair<Token, float>> biases_;
  size_t text_bytes_ = 0;
};

std::optional<uint64_t> read_seed(const Field& seed) {
  if (seed.json().is_number_unsigned()) return seed.json().get<uint64_t>();
  const int64_t value = seed.integer(std::numeric_limits<int64_t>::min());
  if (value == kUnset) return std::nullopt;
  return static_cast<uint64_t>(value);
}

void read_real_field(const Field& field, float& value) { value = field.number_or(value); }

void read_window(const Field& window, const Service& service, size_t& tokens) {
  if (!window) return;
  const int64_t count = window.integer(kUnset);
  tokens = count == kUnset ? service.engine.context_size() : count;
}

void read_penalties(const Field& body, const Service& service, SamplingOptions& sampling) {
  // Under this name, transformers and vLLM penalise all earlier tokens.
  if (const Field penalty = body["repetition_penalty"]; penalty && !body["repeat_penalty"]) {
    sampling.repeat_penalty = penalty.number();
    penalty.expect(sampling.repeat_penalty >= 0.01F && sampling.repeat_penalty <= 100,
                   "from 0.01 to 100");
    sampling.repeat_last_n = service.engine.context_size();
  }
  read_real_field(body["repeat_penalty"], sampling.repeat_penalty);
  read_window(body["repeat_last_n"], service, sampling.repeat_last_n);
  read_real_field(body["presence_penalty"], sampling.presence_penalty);
  read_real_field(body["frequency_penalty"], sampling.frequency_penalty);
  if (const Field size = body["no_repeat_ngram_size"])
    sampling.no_repeat_ngram_size = size.integer(0);
}

// Front ends send every setting, with anything in those of a sampler that is off. So this and the
// next two read a sampler's settings only while it is on.
void read_dry(const Field& body, const Service& service, DryOptions& dry) {
  read_real_field(body["dry_multiplier"], dry.multiplier);
  if (dry.multiplier == 0) return;
  read_real_field(body["dry_base"], dry.base);
  if (const Field length = body["dry_allowed_length"]) dry.allowed_length = length.integer(0);
  read_window(body["dry_penalty_last_n"], service, dry.last_n);
  if (const Field breakers = body["dry_sequence_breakers"]; !breakers.is_empty()) {
    dry.breakers = transformed(breakers, [](const Field& breaker) { return breaker.string(); });
  }
}

void read_xtc(const Field& body, SamplingOptions& sampling) {
  read_real_field(body["xtc_probability"], sampling.xtc_probability);
  if (sampling.xtc_probability != 0) read_real_field(body["xtc_threshold"], sampling.xtc_threshold);
}

void read_mirostat(const Field& body, MirostatOptions& mirostat) {
  for (const Field& version : {body["mirostat_mode"], body["mirostat"]}) {
    if (version) mirostat.version = version.integer(0, 2);
  }
  if (mirostat.version == 0) return;
  read_real_field(body["mirostat_tau"], mirostat.tau);
  read_real_field(body["mirostat_eta"], mirostat.eta);
}

}  // namespace

SamplingOptions read_sampling(const Field& body, const Service& service) {
  SamplingOptions sampling = service.options.defaults.sampling;
  read_real_field(body["temperature"], sampling.temperature);
  if (const Field top_k = body["top_k"]) {
    sampling.top_k = std::max<int64_t>(top_k.integer(kUnset), 0);
  }
  read_real_field(body["top_p"], sampling.top_p);
  read_real_field(body["min_p"], sampling.min_p);
  read_real_field(body["typ_p"], sampling.typical_p);
  read_real_field(body["typical_p"], sampling.typical_p);
  read_penalties(body, service, sampling);
  read_dry(body, service, sampling.dry);
  read_xtc(body, sampling);
  read_mirostat(body, sampling.mirostat);
  if (const Field seed = body["seed"]) sampling.seed = read_seed(seed);
  if (const Field bias = body["logit_bias"]; !bias.is_empty()) {
    sampling.logit_bias = BiasReader(bias, service).read();
  }
  return sampling;
}

Json settings_json(const Request& request) {
  const SamplingOptions& sampling = request.sampling;
  const Json limit = request.max_tokens ? Json(*request.max_tokens) : Json(kUnset);
  // A ban's infinity is written as null.
  const auto bias_json = [](const std::pair<Token, float>& entry) {
    return Json{{"bias", shortest(entry.second)}, {"token", entry.first}};
  };
  return {{"n_predict", limit},
          {"max_tokens", limit},
          {"seed", sampling.seed ? Json(*sampling.seed) : Json(kUnset)},
          {"temperature", shortest(sampling.temperature)},
          {"top_k", sampling.top_k},
          {"top_p", shortest(sampling.top_p)},
          {"min_p", shortest(sampling.min_p)},
          {"typical_p", shortest(sampling.typical_p)},
          {"xtc_probability", shortest(sampling.xtc_probability)},
          {"xtc_threshold", shortest(sampling.xtc_threshold)},
          {"repeat_last_n", sampling.repeat_last_n},
          {"repeat_penalty", shortest(sampling.repeat_penalty)},
          {"presence_penalty", shortest(sampling.presence_penalty)},
          {"frequency_penalty", shortest(sampling.frequency_penalty)},
          {"dry_multiplier", shortest(sampling.dry.multiplier)},
          {"dry_base", shortest(sampling.dry.base)},
          {"dry_allowed_length", sampling.dry.allowed_length},
          {"dry_penalty_last_n", sampling.dry.last_n},
          {"dry_sequence_breakers", sampling.dry.breakers},
          {"mirostat", sampling.mirostat.version},
          {"mirostat_tau", shortest(sampling.mirostat.tau)},
          {"mirostat_eta", shortest(sampling.mirostat.eta)},
          {"logit_bias", transformed(sampling.logit_bias, bias_json)},
          {"stop", request.stop},
          {"ignore_eos", request.ignore_eos},
          {"n_probs", request.top_logprobs.value_or(0)}};
}

double shortest(float value) { return std::stod(fmt::format("{}", value)); }

}  // namespace lathe::server
