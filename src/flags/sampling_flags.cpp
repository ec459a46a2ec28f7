#include "flags/sampling_flags.h"

#include <algorithm>

#include "base/log.h"
#include "flags/value_flags.h"

namespace lathe {
namespace {

std::optional<uint64_t> read_seed(const std::string& text) {
  if (text == "-1") return std::nullopt;
  return number_in_range<uint64_t>("--seed", text, 0, std::numeric_limits<uint64_t>::max());
}

std::pair<Token, float> read_logit_bias(std::string_view text) {
  const size_t sign = std::min(text.find_first_of("+-"), text.size());
  const std::optional<Token> token = read_number<Token>(text.substr(0, sign));
  const std::optional<float> bias = read_number<float>(text.substr(sign));
  if (!token || !bias || !(*bias < std::numeric_limits<float>::infinity())) {
    refuse_value("--logit-bias", "a form such as 42+1.5 or 42-inf", text);
  }
  return {*token, *bias};
}

void add_window_flag(CLI::App& command, const char* flag, size_t& tokens, const std::string& help) {
  const auto store = [flag, &tokens](const std::string& text) {
    const auto count = number_in_range<int64_t>(flag, text, -1, kMostPositions);
    tokens = count < 0 ? kMostPositions : count;
  };
  add_value_flag(command, flag, "N", store, help + "; -1 for all")
      ->default_str(std::to_string(tokens));
}

void add_dry_flags(CLI::App& command, DryOptions& dry) {
  const auto store_breakers = [&dry](std::vector<std::string> texts) {
    std::erase(texts, "none");
    dry.breakers = std::move(texts);
  };
  add_real_flag(command, "--dry-multiplier", dry.multiplier, 0, 1e6F,
                "DRY's penalty on a token that extends a repeat; 0 turns DRY off");
  add_real_flag(command, "--dry-base", dry.base, 1, 100,
                "DRY's factor for each further token of the repeat");
  add_count_flag(command, "--dry-allowed-length", dry.allowed_length, 0, DryOptions::kLongestRepeat,
                 "The longest repeat that DRY allows");
  add_window_flag(command, "--dry-penalty-last-n", dry.last_n, "How many tokens DRY looks at");
  add_escaped_texts_flag(command, "--dry-sequence-breaker", store_breakers,
                         R"(A text that ends a repeat, or none; may be repeated. By default \n, )"
                         R"(:, " and *)");
}

void add_mirostat_flags(CLI::App& command, MirostatOptions& mirostat) {
  add_count_flag(command, "--mirostat", mirostat.version, 0, 2,
                 "Truncate by Mirostat 1 or 2, in place of top-k and the like; 0 is off");
  add_real_flag(command, "--mirostat-ent", mirostat.tau, 0, 100,
                "Mirostat's target entropy in bits (tau)");
  add_real_flag(command, "--mirostat-lr", mirostat.eta, 0, 100, "Mirostat's learning rate (eta)");
}

}  // namespace

void add_sampling_flags(CLI::App& command, SamplingOptions& sampling) {
  const auto store_seed = [&sampling](const std::string& text) { sampling.seed = read_seed(text); };
  const auto store_biases = [&sampling](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) sampling.logit_bias.push_back(read_logit_bias(text));
  };
  const FlagGroup group(command, "Sampling");
  add_real_flag(command, "--temp", sampling.temperature, 0, 100,
                "Temperature; 0 takes the likeliest token");
  add_count_flag(command, "--top-k", sampling.top_k, 0, kMostPositions,
                 "Keep the N likeliest tokens; 0 keeps all");
  add_real_flag(command, "--top-p", sampling.top_p, 0, 1,
                "Keep the likeliest tokens that add up to X; 1 keeps all");
  add_real_flag(command, "--min-p", sampling.min_p, 0, 1,
                "Drop tokens below X times the likeliest; 0 keeps all");
  add_real_flag(command, "--typical", sampling.typical_p, 0, 1,
                "Keep the most typical tokens that add up to X; 1 keeps all");
  add_real_flag(command, "--xtc-probability", sampling.xtc_probability, 0, 1,
                "The chance that XTC drops the top choices; 0 is never");
  add_real_flag(
      command, "--xtc-threshold", sampling.xtc_threshold, 0, 1,
      "XTC drops the tokens that are at least this likely, except the least likely of them");
  add_mirostat_flags(command, sampling.mirostat);
  add_real_flag(command, "--repeat-penalty", sampling.repeat_penalty, 0.01F, 100,
                "Penalty on recent tokens; 1 is none");
  add_window_flag(command, "--repeat-last-n", sampling.repeat_last_n,
                  "How many tokens count as recent");
  add_real_flag(command, "--presence-penalty", sampling.presence_penalty, -2, 2,
                "Penalty on each token that the reply already has");
  add_real_flag(command, "--frequency-penalty", sampling.frequency_penalty, -2, 2,
                "Penalty for each time that the reply has a token");
  add_count_flag(command, "--no-repeat-ngram-size", sampling.no_repeat_ngram_size, 0,
                 kMostPositions, "Never repeat a run of N tokens, prompt included; 0 allows any");
  add_dry_flags(command, sampling.dry);
  add_value_flag(command, "-s,--seed", "N", store_seed,
                 "The random seed; -1 for a new one each time")
      ->default_str("-1");
  command
      .add_option_function<std::vector<std::string>>("-l,--logit-bias", store_biases,
                                                     "Add to a token's logit: 42+1.5, or 42-inf")
      ->type_name("ID+BIAS")
      ->allow_extra_args(false);
}

void add_reasoning_flag(CLI::App& command, std::optional<bool>& reasoning) {
  add_choice_flag<std::optional<bool>>(
      command, "--reasoning", reasoning, {{"auto", std::nullopt}, {"on", true}, {"off", false}},
      "Whether the model reasons (-rea); auto leaves it to the template");
}

GivenFlags names_of_given_flags(const CLI::App& command) {
  GivenFlags given;
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() > 0) given.insert(option->get_name());
  }
  return given;
}

void adopt_stored_sampling(const GivenFlags& given, const StoredSampling& stored,
                           SamplingOptions& sampling) {
  const std::string adopted = adopt_unless_given(given, stored, sampling);
  if (!adopted.empty()) log::info("sampling as the model's files say:{}", adopted);
}

std::string adopt_unless_given(const GivenFlags& given, const StoredSampling& stored,
                               SamplingOptions& sampling) {
  std::string adopted;
  const auto adopt = [&](const char* flag, const auto& stored_value, auto& value) {
    if (!stored_value || given.contains(flag)) return;
    value = *stored_value;
    adopted += fmt::format(" {} {}", flag, value);
  };
  adopt("--temp", stored.temperature, sampling.temperature);
  adopt("--top-k", stored.top_k, sampling.top_k);
  adopt("--top-p", stored.top_p, sampling.top_p);
  adopt("--min-p", stored.min_p, sampling.min_p);
  adopt("--repeat-penalty", stored.repeat_penalty, sampling.repeat_penalty);
  adopt("--repeat-last-n", stored.repeat_last_n, sampling.repeat_last_n);
  return adopted;
}

}  // namespace lathe
