#include "evaluate/gate/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <numeric>

namespace lathe::gate {
namespace {

using State = Finding::State;

constexpr const char* kServersHaveTasksOnly = "a server is scored on tasks alone";

class Findings {
 public:
  std::vector<Finding> take() { return std::move(all_); }

  Finding& add(Metric metric, Estimate estimate, std::optional<Both<double>> sides = {},
               const std::string& task = {}) {
    return all_.emplace_back(Finding{metric, task, State::kMeasured, "", estimate, sides});
  }

  // Accounts for the metrics of `source` that have no finding yet.
  void add_rest(Source source, State state, const std::string& reason,
                const std::string& task = {}) {
    for (const Rule& rule : kRules) {
      const auto same = [&](const Finding& f) { return f.metric == rule.metric && f.task == task; };
      if (rule.source != source || std::any_of(all_.begin(), all_.end(), same)) continue;
      all_.push_back({rule.metric, task, state, reason, {}, {}});
    }
  }

 private:
  std::vector<Finding> all_;
};

std::vector<double> column_of(const std::vector<ChunkScore>& chunks, double ChunkScore::*field) {
  std::vector<double> values;
  values.reserve(chunks.size());
  for (const ChunkScore& chunk : chunks) values.push_back(chunk.*field);
  return values;
}

// Tokens of one chunk depend on each other, so intervals count chunks, not tokens.
void summarize_text(const TextEvidence& text, Findings& findings) {
  if (!text.problem.empty()) return findings.add_rest(Source::kText, State::kFailed, text.problem);
  const std::vector<ChunkScore>& chunks = text.scores.chunks;
  const auto per = [&](double ChunkScore::*amount, double ChunkScore::*unit) {
    return ratio_of_sums(column_of(chunks, amount), column_of(chunks, unit));
  };
  const auto bits_per_byte = [&](double ChunkScore::*loss) {
    return per(loss, &ChunkScore::bytes).value / std::numbers::ln2;
  };
  findings
      .add(Metric::kBitsPerByteRatio, per(&ChunkScore::loss, &ChunkScore::base_loss),
           Both<double>{bits_per_byte(&ChunkScore::base_loss), bits_per_byte(&ChunkScore::loss)})
      .takes_default = !text.same_vocabulary;
  if (!text.same_vocabulary) {
    return findings.add_rest(Source::kText, State::kInapplicable, "the vocabularies differ");
  }

  std::vector<double> increases;
  increases.reserve(chunks.size());
  for (const ChunkScore& chunk : chunks) {
    increases.push_back((chunk.loss - chunk.base_loss) / chunk.tokens);
  }
  findings.add(
      Metric::kPerplexityRatio, mean_of(increases).exp(),
      Both<double>{std::exp(text.scores.base_loss.mean()), std::exp(text.scores.loss.mean())});
  findings.add(Metric::kKlMean,
               per(&ChunkScore::divergence, &ChunkScore::tokens).clamped(0, INFINITY));
  findings.add(Metric::kKlP99, {text.scores.divergences.quantile(0.99)});
  findings.add(Metric::kTopTokenAgreement,
               per(&ChunkScore::agreements, &ChunkScore::tokens).clamped(0, 1));
}

void summarize_task(const Task& task, const TaskEvidence& evidence, Findings& findings) {
  if (!evidence.problem.empty()) {
    return findings.add_rest(Source::kTask, State::kFailed, evidence.problem, task.name);
  }
  size_t counted = 0;
  Both<Both<size_t>> pairs{};  // by whether the base, then the candidate, was right
  for (size_t i = 0; i < task.items.size(); ++i) {
    if (task.items[i].trained_on) continue;
    ++counted;
    ++pairs[evidence.attempts[kBase][i].correct][evidence.attempts[kCandidate][i].correct];
  }
  if (counted == 0) {
    return findings.add_rest(Source::kTask, State::kFailed, "every item is in the training data",
                             task.name);
  }
  const size_t gained = pairs[0][1];
  const size_t lost = pairs[1][0];
  const auto share = [&](size_t alone) { return 1.0 * (pairs[1][1] + alone) / counted; };
  const Both<double> accuracies{share(lost), share(gained)};
  const Estimate change = accuracy_change(gained, lost, counted);
  findings.add(Metric::kAccuracyDrop, change.negated(), accuracies, task.name).items = counted;
  findings.add(Metric::kAccuracyGain, change, accuracies, task.name);
  findings.add(Metric::kAccuracy, {accuracies[kCandidate]}, accuracies, task.name);
}

void summarize_tasks(const Trial& trial, const Evidence& evidence, const Policy& policy,
                     Findings& findings) {
  double trained_on = 0;
  for (size_t i = 0; i < trial.tasks.size(); ++i) {
    summarize_task(trial.tasks[i], evidence.tasks[i], findings);
    for (const Item& item : trial.tasks[i].items) trained_on += item.trained_on ? 1 : 0;
  }
  if (trial.tasks.empty()) findings.add_rest(Source::kTask, State::kNotAsked, "it needs --tasks");
  for (const auto& [name, limits] : policy.tasks) {
    findings.add_rest(Source::kTask, State::kNotAsked,
                      fmt::format("it needs --tasks with a file named {}.jsonl", name), name);
  }
  if (trial.has_training_data) findings.add(Metric::kTrainedOnItems, {trained_on});
  findings.add_rest(Source::kTrainingData, State::kNotAsked, "it needs --trained-on");
}

void summarize_speed(Metric metric, const std::vector<double>& base,
                     const std::vector<double>& candidate, Findings& findings) {
  if (base.empty()) return;
  Both<std::vector<double>> logs;
  std::vector<double> gains;
  for (size_t i = 0; i < base.size(); ++i) {
    logs[kBase].push_back(std::log(base[i]));
    logs[kCandidate].push_back(std::log(candidate[i]));
    gains.push_back(std::log(candidate[i] / base[i]));
  }
  findings.add(
      metric, mean_of(gains).exp(),
      Both<double>{mean_of(logs[kBase]).exp().value, mean_of(logs[kCandidate]).exp().value});
}

void summarize_costs(const Cost& base, const Cost& candidate, Findings& findings) {
  const auto add_ratio = [&](Metric metric, double before, double after) {
    findings.add(metric, {after / before}, Both<double>{before, after});
  };
  summarize_speed(Metric::kPrefillSpeedRatio, base.prefill_rates, candidate.prefill_rates,
                  findings);
  summarize_speed(Metric::kDecodeSpeedRatio, base.decode_rates, candidate.decode_rates, findings);
  add_ratio(Metric::kSizeRatio, base.file_bytes, candidate.file_bytes);
  if (base.memory_bytes != 0 && candidate.memory_bytes != 0) {
    add_ratio(Metric::kMemoryRatio, base.memory_bytes, candidate.memory_bytes);
  }
  findings.add_rest(
      Source::kCost, State::kNotAsked,
      "it was not measured; speed needs --repetitions, and memory a system that tells it");
}

}  // namespace

std::vector<Finding> summarize(const Trial& trial, const Evidence& evidence, const Policy& policy) {
  Findings findings;
  if (evidence.text) summarize_text(*evidence.text, findings);
  if (!trial.corpus) findings.add_rest(Source::kText, State::kNotAsked, "it needs --text");
  findings.add_rest(Source::kText, State::kInapplicable, kServersHaveTasksOnly);
  summarize_tasks(trial, evidence, policy, findings);
  if (evidence.costs)
    summarize_costs((*evidence.costs)[kBase], (*evidence.costs)[kCandidate], findings);
  findings.add_rest(Source::kCost, State::kInapplicable, kServersHaveTasksOnly);
  return findings.take();
}

}  // namespace lathe::gate
