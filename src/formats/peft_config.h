#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "formats/name_pattern.h"

namespace lathe {

// The adapter_config.json of a plain LoRA. Reading it refuses every other variant by name.
class PeftConfig {
 public:
  static constexpr size_t kMaxPatterns = 4096;

  explicit PeftConfig(const std::filesystem::path& path);

  // Such as "LlamaForCausalLM". Most configs do not say.
  const std::string& base_class() const { return base_class_; }
  // Whether PEFT would adapt the base's module of that name, which lies in that layer.
  bool targets(const std::string& module, size_t layer) const;
  // Whether a module's scale may be another than `lora_alpha` over its rank.
  bool has_unusual_scales() const { return rank_stabilized_ || !alphas_.patterns.empty(); }
  double usual_alpha() const { return alphas_.usual; }

  // What the update of a module is multiplied by. Throws if it should have another rank.
  float scale(const std::string& module, size_t rank) const;

 private:
  // A number for all modules, but for those whose names end in one of some regular expressions.
  struct PerModule {
    struct Pattern {
      NameMatcher matches;
      double value;
    };

    double of(const std::string& module) const;

    double usual = 0;
    std::vector<Pattern> patterns;
  };

  PerModule read_per_module(const Json& config, const char* key, const char* pattern_key) const;

  std::string path_;
  std::string base_class_;
  NameMatcher is_target_;
  NameMatcher is_excluded_;
  std::vector<size_t> layers_;  // empty for all
  bool rank_stabilized_ = false;
  PerModule ranks_;
  PerModule alphas_;
};

}  // namespace lathe
