#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/json.h"

namespace lathe {

// The adapter_config.json of a plain LoRA. Reading it refuses every other variant by name.
class PeftConfig {
 public:
  static constexpr size_t kMaxPatterns = 4096;

  explicit PeftConfig(const std::filesystem::path& path);

  // Such as "LlamaForCausalLM". Most configs do not say.
  const std::string& base_class() const { return base_class_; }
  // False if the config picks some layers, or may do so.
  bool covers_all_layers() const { return covers_all_layers_; }

  // What the update of a module is multiplied by. Throws if it should have another rank.
  float scale(const std::string& module, size_t rank) const;

 private:
  // A number for all modules, but for those whose names end in one of some regular expressions.
  struct PerModule {
    struct Pattern {
      std::function<bool(const std::string& module)> matches;
      double value;
    };

    double of(const std::string& module) const;

    double usual = 0;
    std::vector<Pattern> patterns;
  };

  PerModule read_per_module(const Json& config, const char* key, const char* pattern_key) const;

  std::string path_;
  std::string base_class_;
  bool covers_all_layers_ = false;
  bool rank_stabilized_ = false;
  PerModule ranks_;
  PerModule alphas_;
};

}  // namespace lathe
