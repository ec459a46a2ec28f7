#include "base/json_members.h"
#include "base/machine.h"
#include "base/strings.h"
#include "tools/common/report_formats.h"
#include "tools/evaluate/gate/report.h"

namespace lathe::gate {
namespace {

Json side_json(const Report& report, size_t index) {
  const Side& side = report.trial.sides[index];
  Json result{{"name", side.name}, {"arguments", side.arguments}, {"raw", side.raw}};
  if (side.is_server()) {
    result.update({{"url", side.endpoint.url}, {"model_name", side.endpoint.model_name}});
  }
  if (!report.evidence.costs) return result;
  const Cost& cost = (*report.evidence.costs)[index];
  result.update({{"setup", cost.setup},
                 {"file_bytes", cost.file_bytes},
                 {"memory_bytes", cost.memory_bytes},
                 {"prefill_tokens", Cost::kPrefillTokens},
                 {"prefill_rates", cost.prefill_rates},
                 {"decode_tokens", Cost::kDecodeTokens},
                 {"decode_rates", cost.decode_rates}});
  return result;
}

Json decide_on_json(DecideOn decide_on) {
  if (decide_on == DecideOn::kBoth) return nullptr;
  return decide_on == DecideOn::kInterval ? "interval" : "estimate";
}

Json sample_json(const Check& check) {
  const Sample& sample = check.finding.sample;
  if (sample.size == 0) return nullptr;
  return {{"unit", sample.unit}, {"size", sample.size}, {"needed", or_null(check.needed)}};
}

Json check_json(const Check& check) {
  const Finding& finding = check.finding;
  const Estimate& estimate = finding.estimate;
  return {{"name", check.rule->key},
          {"title", check.rule->title},
          {"task", text_or_null(finding.task)},
          {"result", replaced(outcome_name(check.outcome), " ", "_")},
          {"limit", or_null(check.limit)},
          {"value", finding.state == Finding::State::kMeasured ? Json(estimate.value) : Json()},
          {"interval", estimate.has_interval() ? Json{estimate.low, estimate.high} : Json()},
          {"base", finding.sides ? Json((*finding.sides)[kBase]) : Json()},
          {"candidate", finding.sides ? Json((*finding.sides)[kCandidate]) : Json()},
          {"sample", sample_json(check)},
          {"reason", text_or_null(finding.reason)}};
}

Json text_json(const Corpus& corpus, const TextEvidence& text) {
  Json chunks = Json::array();
  for (const ChunkScore& chunk : text.scores.chunks) {
    Json& entry = chunks.emplace_back(Json{{"bytes", static_cast<size_t>(chunk.bytes)},
                                           {"base_loss", chunk.base_loss},
                                           {"candidate_loss", chunk.loss}});
    if (!text.same_vocabulary) continue;
    entry.update({{"tokens", static_cast<size_t>(chunk.tokens)},
                  {"kl", chunk.divergence},
                  {"agreements", static_cast<size_t>(chunk.agreements)}});
  }
  return {{"path", corpus.name},
          {"chunk_size", corpus.chunk_size},
          {"same_vocabulary", text.same_vocabulary},
          {"problem", text_or_null(text.problem)},
          {"chunks", std::move(chunks)}};
}

Json attempt_json(const Item& item, const Attempt& attempt) {
  Json result{{"correct", attempt.correct}};
  if (item.type == ItemType::kChoice) result["choice"] = or_null(attempt.choice);
  const Response& response = attempt.response;
  if (response.log_likelihoods.empty()) {
    result.update({{"reply", response.reply}, {"cut_short", response.cut_short}});
  } else {
    result["log_likelihoods"] = response.log_likelihoods;
  }
  return result;
}

Json task_json(const Task& task, const TaskEvidence& evidence) {
  Json items = Json::array();
  for (size_t i = 0; i < task.items.size(); ++i) {
    const Item& item = task.items[i];
    Json& entry = items.emplace_back(Json{{"id", item.id},
                                          {"line", item.line},
                                          {"type", type_name(item.type)},
                                          {"trained_on", item.trained_on}});
    for (const size_t side : {kBase, kCandidate}) {
      const std::vector<Attempt>& attempts = evidence.attempts[side];
      entry[kSideNames[side]] = i < attempts.size() ? attempt_json(item, attempts[i]) : Json();
    }
  }
  return {{"name", task.name},
          {"path", task.path.string()},
          {"problem", text_or_null(evidence.problem)},
          {"items", std::move(items)}};
}

}  // namespace

std::string json_report(const Report& report) {
  const Trial& trial = report.trial;
  Json result{{"format", kGateFormat},
              {"version", kGateVersion},
              {"build", "lathe " LATHE_VERSION},
              {"verdict", verdict_name(report.decision.verdict)},
              {"summary", report.decision.summary()},
              {"notes", report_notes(report)},
              {"command", report.command},
              {"cpu", machine::cpu_name()},
              {"decide_on", decide_on_json(report.policy.decide_on)},
              {"multiple_choice", trial.grading.by_letter ? "letter" : "likelihood"},
              {"base", side_json(report, kBase)},
              {"candidate", side_json(report, kCandidate)},
              {"checks", transformed(report.decision.checks, check_json)},
              {"inputs", Json::array()},
              {"text", nullptr},
              {"tasks", Json::array()}};
  for (const Input& input : report.inputs) {
    result["inputs"].push_back({{"role", input.role},
                                {"path", input.shown_path()},
                                {"bytes", input.bytes},
                                {"sha256", input.sha256}});
  }
  if (report.evidence.text) result["text"] = text_json(*trial.corpus, *report.evidence.text);
  for (size_t i = 0; i < trial.tasks.size(); ++i) {
    result["tasks"].push_back(task_json(trial.tasks[i], report.evidence.tasks[i]));
  }
  return dump_json(result, 2) + '\n';
}

}  // namespace lathe::gate
