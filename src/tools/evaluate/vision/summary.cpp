#include "tools/evaluate/vision/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/strings.h"
#include "tools/evaluate/statistics.h"

namespace lathe::vision_suite {
namespace {

using ScoresByRun = std::map<size_t, RunningMean>;

RunningMean across_runs(const ScoresByRun& runs) {
  RunningMean all;
  for (const auto& [run, scores] : runs) all.add(scores.mean());
  return all;
}

Json summarize_case(const Report& report, const std::string& path, const std::string& case_name) {
  std::map<Outcome, size_t> outcomes;
  size_t cut_short = 0;
  ScoresByRun runs;
  ScoresByRun old_runs;
  for (const Item& item : report.items) {
    const Attempt* attempt = find_attempt(item, path);
    if (attempt == nullptr || !belongs_to(item, case_name)) continue;
    ++outcomes[attempt->outcome];
    cut_short += attempt->reply.cut_short;
    if (attempt->score) runs[item.run].add(*attempt->score);
    if (attempt->old_score) old_runs[item.run].add(*attempt->old_score);
  }
  std::set<double> means;
  for (const auto& [run, scores] : runs) means.insert(scores.mean());
  const RunningMean all = across_runs(runs);
  return {{"path", path},
          {"case", case_name},
          {"mean", runs.empty() ? Json() : Json(all.mean())},
          {"sd", all.count() < 2 ? Json() : Json(all.standard_error() * std::sqrt(all.count()))},
          {"min", runs.empty() ? Json() : Json(*means.begin())},
          {"max", runs.empty() ? Json() : Json(*means.rbegin())},
          {"old_mean", old_runs.empty() ? Json() : Json(across_runs(old_runs).mean())},
          {"answered", outcomes[Outcome::kAnswered]},
          {"cut_short", cut_short},
          {"timeouts", outcomes[Outcome::kTimeout]},
          {"errors", outcomes[Outcome::kError]}};
}

}  // namespace

std::vector<std::string> case_names(const Report& report) {
  std::vector<std::string> names;
  for (const Item& item : report.items) {
    if (!is_among(item.case_name, names)) names.push_back(item.case_name);
  }
  names.emplace_back(kOverall);
  return names;
}

bool belongs_to(const Item& item, std::string_view case_name) {
  return case_name == kOverall ? !item.is_diagnostic : item.case_name == case_name;
}

const Attempt* find_attempt(const Item& item, std::string_view path) {
  for (const Attempt& attempt : item.attempts) {
    if (attempt.path == path) return &attempt;
  }
  return nullptr;
}

Json summarize(const Report& report) {
  Json summaries = Json::array();
  for (const PathInfo& path : report.paths) {
    for (const std::string& name : case_names(report))
      summaries.push_back(summarize_case(report, path.name, name));
  }
  return summaries;
}

std::vector<Cells> summary_table(const Report& report) {
  std::vector<Cells> rows{{"path", "case", "old mean", "mean", "sd", "min", "max", "answered",
                           "cut short", "timeouts", "errors"}};
  for (const Json& row : summarize(report)) {
    const auto share = [&](const char* key) {
      return row[key].is_null() ? "-" : percent(row[key].get<double>());
    };
    rows.push_back({row["path"], row["case"], share("old_mean"), share("mean"), share("sd"),
                    share("min"), share("max"), row["answered"].dump(), row["cut_short"].dump(),
                    row["timeouts"].dump(), row["errors"].dump()});
  }
  if (!report.old_scorer) {
    for (Cells& row : rows) row.erase(row.begin() + 2);
  }
  return rows;
}

std::vector<std::string> summary_notes(const Report& report) {
  std::vector<std::string> notes{"overall leaves out printed-bars, which is a diagnostic"};
  if (!report.complete)
    notes.emplace_back("the run was interrupted, and these are the replies that it had");
  if (report.old_scorer) {
    notes.push_back(*report.old_scorer == kScorerVersion
                        ? "the replies were scored again, with the same rules as before"
                        : fmt::format("old scores are by scorer {}, and the others by scorer {}",
                                      *report.old_scorer, kScorerVersion));
  }
  const Json rows = summarize(report);
  const auto has_any = [&](const char* key) {
    return std::ranges::any_of(rows, [&](const Json& row) { return row[key] > 0; });
  };
  if (has_any("cut_short"))
    notes.emplace_back(
        "a reply that was cut short is scored as it stands; --n-predict raises the limit");
  if (has_any("timeouts")) notes.emplace_back("a timeout scores zero; --timeout raises the limit");
  if (has_any("errors")) notes.emplace_back("an error has no score, and is left out of the means");
  return notes;
}

std::string percent(std::optional<double> share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "-";
}

std::string text_report(const Report& report) {
  const std::vector<Cells> rows = summary_table(report);
  std::string text = text_table(rows, "ll" + std::string(rows[0].size() - 2, 'r')) + '\n';
  for (const std::string& note : summary_notes(report)) text += note + '\n';
  return text;
}

}  // namespace lathe::vision_suite
