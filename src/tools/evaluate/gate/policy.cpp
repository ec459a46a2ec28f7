#include "tools/evaluate/gate/policy.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/text_file.h"

namespace lathe::gate {

constexpr double kAny = 1e9;

const std::array<Rule, 13> kRules{{
    {Metric::kPerplexityRatio, "max_perplexity_ratio", "perplexity", Source::kText, 1.05, kAny,
     true},
    {Metric::kBitsPerByteRatio, "max_bits_per_byte_ratio", "bits per byte", Source::kText, 1.02,
     kAny, true},
    {Metric::kKlMean, "max_kl_mean", "mean KL divergence", Source::kText, 0.05, kAny, true},
    {Metric::kKlP99, "max_kl_p99", "99th percentile of KL", Source::kText, {}, kAny, false},
    {Metric::kTopTokenAgreement,
     "min_top_token_agreement",
     "top-token agreement",
     Source::kText,
     {},
     1,
     true},
    {Metric::kAccuracyDrop, "max_accuracy_drop", "accuracy lost", Source::kTask, 0.02, 1, true},
    {Metric::kAccuracyGain, "min_accuracy_gain", "accuracy gained", Source::kTask, {}, 1, true},
    {Metric::kAccuracy, "min_accuracy", "accuracy", Source::kTask, {}, 1, false},
    {Metric::kTrainedOnItems,
     "max_trained_on_items",
     "items in the training data",
     Source::kTrainingData,
     {},
     kAny,
     false},
    {Metric::kPrefillSpeedRatio,
     "min_prefill_speed_ratio",
     "prefill speed",
     Source::kCost,
     {},
     kAny,
     true},
    {Metric::kDecodeSpeedRatio,
     "min_decode_speed_ratio",
     "decode speed",
     Source::kCost,
     {},
     kAny,
     true},
    {Metric::kSizeRatio, "max_size_ratio", "file size", Source::kCost, {}, kAny, false},
    {Metric::kMemoryRatio, "max_memory_ratio", "memory", Source::kCost, {}, kAny, false},
}};

namespace {

void read_limit(const std::string& key, const Json& value, bool of_task, Limits& limits) {
  std::string known = of_task ? "" : "version, description, decide_on, tasks";
  for (const Rule& rule : kRules) {
    if (of_task && rule.source != Source::kTask) continue;
    if (rule.key != key) {
      known.append(known.empty() ? "" : ", ").append(rule.key);
      continue;
    }
    if (!value.is_null() && (!value.is_number() || value < 0 || value > rule.most)) {
      fail("{} must be null or {}, without quotes, not {}", key,
           rule.most == 1 ? "a share from 0 to 1 (0.02 is 2%)" : "a number from 0 to 1e9",
           dump_json(value));
    }
    limits[rule.metric] = value.is_null() ? std::nullopt : std::optional(value.get<double>());
    return;
  }
  fail(R"("{}" is not a key of {}; the keys are {})", key, of_task ? "a task" : "a policy", known);
}

void read_task_limits(const Json& tasks, Policy& policy) {
  if (!tasks.is_object()) fail("tasks must be an object, with the name of each task as a key");
  for (const auto& [name, fields] : tasks.items()) {
    if (!fields.is_object()) fail(R"(the task "{}" must be an object of limits)", name);
    Limits& limits = policy.tasks[name];
    for (const auto& [key, value] : fields.items()) read_limit(key, value, true, limits);
  }
}

void read_policy_field(const std::string& key, const Json& value, Policy& policy) {
  if (key == "version") {
    if (value != 1) fail("this lathe reads policies of version 1, not {}", dump_json(value));
  } else if (key == "decide_on") {
    if (value == "estimate") {
      policy.decide_on = DecideOn::kEstimate;
    } else if (value == "interval") {
      policy.decide_on = DecideOn::kInterval;
    } else if (!value.is_null()) {
      fail(R"(decide_on must be "estimate", "interval" or null)");
    }
  } else if (key == "tasks") {
    read_task_limits(value, policy);
  } else if (key != "description") {
    read_limit(key, value, false, policy.limits);
  }
}

}  // namespace

const std::optional<double>* Policy::written(Metric metric, const std::string& task) const {
  if (const auto own = tasks.find(task); own != tasks.end() && own->second.contains(metric)) {
    return &own->second.at(metric);
  }
  return limits.contains(metric) ? &limits.at(metric) : nullptr;
}

Policy read_policy(const std::filesystem::path& path) {
  const Json document = parse_json(read_text_file(path), path.string());
  Policy policy;
  try {
    if (!document.is_object()) fail("a policy must be a JSON object");
    for (const auto& [key, value] : document.items()) read_policy_field(key, value, policy);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
  return policy;
}

}  // namespace lathe::gate
