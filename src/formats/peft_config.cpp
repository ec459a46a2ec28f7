#include "formats/peft_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_members.h"
#include "base/strings.h"

namespace lathe {
namespace {

constexpr double kPeftDefault = 8;  // of both r and lora_alpha
constexpr std::string_view kMergeInPeft =
    "merge it with PEFT's merge_and_unload, and give lathe the merged model";

constexpr std::array<std::pair<const char*, const char*>, 12> kLoraVariants{{
    {"use_dora", "DoRA"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "block-diagonal LoRA"},
    {"lora_bias", "a bias in the update"},
    {"alora_invocation_tokens", "activated LoRA"},
    {"arrow_config", "Arrow routing"},
    {"kasa_config", "KaSA"},
    {"monteclora_config", "MonteCLoRA"},
    {"layer_replication", "repeated layers"},
    {"trainable_token_indices", "trainable tokens"},
    {"target_parameters", "updates of bare parameters"},
    {"ensure_weight_tying", "tied adapters"},
}};

// These take their first factors out of the base's weights, so they fit only the altered base.
constexpr std::array kBaseAlteringStarts{"pissa", "olora", "corda", "loftq", "lora_ga", "astra"};

bool peft_sets(const Json& config, const char* key) {
  const auto value = config.find(key);
  return value != config.end() && !value->empty() && *value != false;
}

void refuse_lora_variants(const Json& config, const std::string& path) {
  if (const Json type = config.value("peft_type", Json("LORA")); type != "LORA") {
    fail("{}: peft_type is {:.40}, but lathe applies only LORA; {}", path, dump_json(type),
         kMergeInPeft);
  }
  for (const auto& [key, variant] : kLoraVariants) {
    if (!peft_sets(config, key)) continue;
    fail("{}: {} asks for {}, which lathe does not apply; {}", path, key, variant, kMergeInPeft);
  }
  const std::string start = text_in(config, "init_lora_weights");
  for (const char* altering : kBaseAlteringStarts) {
    if (!start.starts_with(altering)) continue;
    fail("{}: init_lora_weights is {:.40}, which alters the base's weights; {}", path,
         dump_json(start), kMergeInPeft);
  }
}

// The pattern must match all of a module's name.
NameMatcher module_matcher(const std::string& pattern, const std::string& subject) {
  return name_matcher(fmt::format("^(?:{})$", pattern), subject);
}

// As PEFT has it, a string is a regular expression, and a list holds the ends of names.
NameMatcher module_picker(const Json& config, const char* key, bool if_absent,
                          const std::string& path) {
  const Json picks = config.value(key, Json());
  if (picks.empty() || picks == "all-linear") {
    return [picked = if_absent || !picks.empty()](const std::string& /*module*/) { return picked; };
  }
  if (picks.is_string()) {
    return module_matcher(picks.get<std::string>(), fmt::format("{}: {}", path, key));
  }
  return [picks](const std::string& module) {
    return std::any_of(picks.begin(), picks.end(), [&](const Json& end) {
      return end.is_string() && ("." + module).ends_with("." + end.get<std::string>());
    });
  };
}

}  // namespace

PeftConfig::PeftConfig(const std::filesystem::path& path) : path_(path) {
  const Json config = read_json_file(path);
  if (!config.is_object()) fail("{} must hold an object", path_);
  refuse_lora_variants(config, path_);
  base_class_ = text_in(member_of(config, "auto_mapping"), "base_model_class");
  is_target_ = module_picker(config, "target_modules", true, path_);
  is_excluded_ = module_picker(config, "exclude_modules", false, path_);
  for (const Json& layer : config.value("layers_to_transform", Json())) {
    if (layer.is_number_integer()) layers_.push_back(layer.get<size_t>());
  }
  rank_stabilized_ = peft_sets(config, "use_rslora");
  ranks_ = read_per_module(config, "r", "rank_pattern");
  alphas_ = read_per_module(config, "lora_alpha", "alpha_pattern");
}

PeftConfig::PerModule PeftConfig::read_per_module(const Json& config, const char* key,
                                                  const char* pattern_key) const {
  const auto number = [](const Json& value, const std::string& subject) {
    if (!value.is_number() || std::abs(value.get<double>()) > 1e9) {
      fail("{} must be a number of at most 1e9, not {:.40}", subject, dump_json(value));
    }
    return value.get<double>();
  };
  PerModule result;
  result.usual = number(config.value(key, Json(kPeftDefault)), fmt::format("{}: {}", path_, key));
  if (!peft_sets(config, pattern_key)) return result;
  const Json& patterns = config[pattern_key];
  if (!patterns.is_object() || patterns.size() > kMaxPatterns) {
    fail("{}: {} must be an object of at most {} entries", path_, pattern_key, kMaxPatterns);
  }
  for (const auto& [pattern, value] : patterns.get_ref<const Json::object_t&>()) {
    const std::string subject = fmt::format("{}: \"{:.80}\" in {}", path_, pattern, pattern_key);
    // It must match all of the name after one of its dots, or the whole.
    const std::string ending = fmt::format(R"((.*\.)?({}))", pattern);
    result.patterns.push_back({module_matcher(ending, subject), number(value, subject)});
  }
  return result;
}

double PeftConfig::PerModule::of(const std::string& module) const {
  for (const Pattern& pattern : patterns) {
    if (pattern.matches(module)) return pattern.value;
  }
  return usual;
}

bool PeftConfig::targets(const std::string& module, size_t layer) const {
  return is_target_(module) && !is_excluded_(module) &&
         (layers_.empty() || is_among(layer, layers_));
}

float PeftConfig::scale(const std::string& module, size_t rank) const {
  const double stated = ranks_.of(module);
  if (stated != static_cast<double>(rank)) {
    fail(
        "{} gives {} the rank {}, but its tensors have {}; the two files are of different "
        "adapters, so fetch or save the adapter again",
        path_, module, stated, rank);
  }
  return alphas_.of(module) / (rank_stabilized_ ? std::sqrt(stated) : stated);
}

}  // namespace lathe
