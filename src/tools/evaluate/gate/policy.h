#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace lathe::gate {

enum class Metric {
  kPerplexityRatio,
  kBitsPerByteRatio,
  kKlMean,
  kKlP99,
  kTopTokenAgreement,
  kAccuracyDrop,
  kAccuracyGain,
  kAccuracy,
  kTrainedOnItems,
  kPrefillSpeedRatio,
  kDecodeSpeedRatio,
  kSizeRatio,
  kMemoryRatio,
};

// Where a metric's evidence comes from.
enum class Source { kText, kTask, kTrainingData, kCost };

// A limit that a policy may set.
struct Rule {
  Metric metric;
  std::string_view key;
  std::string_view title;  // of its figure, within a sentence
  Source source;
  std::optional<double> default_limit;
  double most;   // the largest limit that makes sense
  bool sampled;  // its figure has a confidence interval

  bool is_maximum() const { return key.starts_with("max_"); }
};

extern const std::array<Rule, 13> kRules;

// No value stands for a null, which lifts a default.
using Limits = std::map<Metric, std::optional<double>>;

enum class DecideOn {
  kBoth,      // an estimate beyond its limit rejects, and only an interval within one accepts
  kEstimate,  // intervals are only shown
  kInterval,  // an interval that reaches beyond its limit rejects
};

struct Policy {
  DecideOn decide_on = DecideOn::kBoth;
  Limits limits;
  std::map<std::string, Limits> tasks;

  // What the file says of a metric, for `task` if it is one's; null if it says nothing.
  const std::optional<double>* written(Metric metric, const std::string& task) const;
};

Policy read_policy(const std::filesystem::path& path);

}  // namespace lathe::gate
