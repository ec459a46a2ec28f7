#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/units.h"
#include "base/utf8.h"
#include "tools/evaluate/gate/answers.h"
#include "tools/evaluate/gate/report.h"
#include "tools/evaluate/gate/written_values.h"

namespace lathe::gate {
namespace {

std::string format_side(const Rule& rule, double value) {
  if (rule.source != Source::kCost) return format_figure(rule, value);
  if (rule.sampled) return fmt::format("{:.1f} t/s", value);
  return format_bytes(static_cast<size_t>(value));
}

// One note for all the checks that share a reason.
void add_reasons(const std::vector<Check>& checks, std::vector<std::string>& notes) {
  std::map<std::string, std::string> names;
  for (const Check& check : checks) {
    if (check.finding.reason.empty()) continue;
    std::string& list = names[check.finding.reason];
    list += (list.empty() ? "" : ", ") + check.title();
  }
  for (const auto& [reason, list] : names) notes.push_back(fmt::format("{}: {}", list, reason));
}

void add_doubts(const Check& check, bool is_accepted, std::vector<std::string>& notes) {
  const Finding& finding = check.finding;
  if (check.outcome == Outcome::kUndecided) {
    if (!is_accepted) return;  // the summary says what is needed, or it no longer matters
    notes.push_back(fmt::format("{}: settling it needs {}", check.title(), check.need()));
  } else if (check.outcome == Outcome::kNoEvidence) {
    if (finding.metric != Metric::kAccuracyDrop || finding.estimate.high >= 0) return;
    notes.push_back(finding.task + ": to count the candidate's gain, set min_accuracy_gain");
  } else if (check.limit && finding.estimate.low < *check.limit &&
             *check.limit < finding.estimate.high) {
    notes.push_back(check.title() + ": the interval spans the limit; more data would settle it");
  }
}

// For the first such answer alone, since a file spells all its dates alike.
void add_date_note(const Task& task, std::vector<std::string>& notes) {
  for (const Item& item : task.items) {
    if (item.answers.size() != 1 || !reads_as_two_dates(normalize_answer(item.answers[0])))
      continue;
    notes.push_back(fmt::format(
        "{}, line {}: {} could be two dates, so only those numbers in that order were right; "
        "write dates as YYYY-MM-DD to allow any spelling",
        task.name, item.line, item.answers[0]));
    return;
  }
}

void add_task_notes(const Task& task, const TaskEvidence& evidence,
                    std::vector<std::string>& notes) {
  constexpr size_t kLinesListed = 10;
  size_t trained_on = 0;
  std::string lines;
  for (const Item& item : task.items) {
    if (!item.trained_on || ++trained_on > kLinesListed) continue;
    lines += fmt::format("{}{}", lines.empty() ? "" : ", ", item.line);
  }
  if (trained_on > 0) {
    notes.push_back(fmt::format(
        "{}: {} of {} items are in the training data and do not count (lines {}{})", task.name,
        trained_on, task.items.size(), lines, trained_on > kLinesListed ? ", ..." : ""));
  }
  if (!evidence.problem.empty()) return;
  for (const size_t side : {kBase, kCandidate}) {
    const auto lost = [](const Attempt& a) { return a.response.cut_short && !a.correct; };
    const std::vector<Attempt>& attempts = evidence.attempts[side];
    if (const auto count = std::ranges::count_if(attempts, lost)) {
      notes.push_back(fmt::format("{}: the token limit cut short {} of the {}'s wrong replies",
                                  task.name, count, kSideNames[side]));
    }
  }
}

}  // namespace

std::string format_figure(const Rule& rule, double value) {
  if (rule.most == 1) return fmt::format("{:.1f}%", 100 * value);
  if (rule.source == Source::kTrainingData) return fmt::format("{:.0f}", value);
  if (rule.source == Source::kCost) return fmt::format("{:.3g}", value);
  return value >= 0.1 && value < 10 ? fmt::format("{:.4f}", value) : fmt::format("{:.4g}", value);
}

const Cells kTableHeadings{"check",        "base",  "candidate", "figure",
                           "95% interval", "limit", "result"};

Cells table_row(const Check& check) {
  const Rule& rule = *check.rule;
  const Finding& finding = check.finding;
  const bool is_ratio = rule.key.ends_with("_ratio");
  Cells row{check.title() + (is_ratio ? ", as a ratio" : ""), "", "", "", "", "",
            std::string(outcome_name(check.outcome))};
  if (check.limit) {
    row[5] = fmt::format("{} {:.4g}{}", rule.is_maximum() ? "at most" : "at least",
                         *check.limit * (rule.most == 1 ? 100 : 1), rule.most == 1 ? "%" : "");
  }
  if (finding.state != Finding::State::kMeasured) return row;
  if (finding.sides) {
    row[1] = format_side(rule, (*finding.sides)[kBase]);
    row[2] = format_side(rule, (*finding.sides)[kCandidate]);
  }
  row[3] = format_figure(rule, finding.estimate.value);
  if (finding.estimate.has_interval()) {
    row[4] = format_figure(rule, finding.estimate.low) + " to " +
             format_figure(rule, finding.estimate.high);
  }
  return row;
}

std::vector<std::string> report_notes(const Report& report) {
  std::vector<std::string> notes;
  add_reasons(report.decision.checks, notes);
  for (const Check& check : report.decision.checks) {
    add_doubts(check, report.decision.verdict == Verdict::kAccept, notes);
  }
  for (size_t i = 0; i < report.trial.tasks.size(); ++i) {
    add_date_note(report.trial.tasks[i], notes);
    add_task_notes(report.trial.tasks[i], report.evidence.tasks[i], notes);
  }
  if (report.trial.grading.by_letter) {
    notes.emplace_back("both sides answered any multiple choice by letter, not by likelihood");
  }
  if (report.policy.decide_on == DecideOn::kInterval) {
    notes.emplace_back("limits were held against the worse end of each interval");
  } else if (report.policy.decide_on == DecideOn::kEstimate) {
    notes.emplace_back("limits were held against the figures alone, not their intervals");
  }
  return notes;
}

std::string text_report(const Report& report) {
  std::vector<Cells> rows{kTableHeadings};
  size_t folded = 0;
  for (const Check& check : report.decision.checks) {
    if (check.limit) rows.push_back(table_row(check));
    folded += check.limit ? 0 : 1;
  }
  std::string text = utf8::printable(headline(report.decision)) + "\n\n";
  if (rows.size() > 1) text += text_table(rows, "lrrrrrl") + '\n';
  if (folded > 0) text += fmt::format("figures with no limit are in the report: {} more\n", folded);
  for (const std::string& note : report_notes(report)) text += utf8::printable(note) + '\n';
  return text + utf8::printable(report.decision.summary()) + '\n';
}

}  // namespace lathe::gate
