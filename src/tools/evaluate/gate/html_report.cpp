#include <fmt/format.h>

#include <cmath>

#include "base/machine.h"
#include "base/shell.h"
#include "base/strings.h"
#include "base/units.h"
#include "tools/evaluate/gate/plot.h"
#include "tools/evaluate/gate/report.h"

namespace lathe::gate {
namespace {

constexpr size_t kMostItemsShown = 100;
constexpr size_t kLongestTextShown = 600;
constexpr std::array kVerdictStyles{"passed", "open", "failed"};

std::string sides_html(const Report& report) {
  std::vector<HtmlRow> rows;
  for (const size_t index : {kBase, kCandidate}) {
    const Side& side = report.trial.sides[index];
    const std::string setup =
        report.evidence.costs ? (*report.evidence.costs)[index].setup : side.endpoint.model_name;
    rows.push_back({{kSideNames[index], side.name, side.arguments, setup}});
  }
  return "<h2>Models</h2>\n" +
         html_table("texts", Cells{"side", "model", "own flags", "setup"}, rows);
}

std::string_view style_of(const Check& check) {
  if (check.rejects()) return "failed";
  if (check.is_open()) return "open";
  return check.outcome == Outcome::kPassed ? "passed" : "";
}

std::string checks_html(const Report& report) {
  std::vector<HtmlRow> limited;
  std::vector<HtmlRow> others;
  for (const Check& check : report.decision.checks) {
    HtmlRow row{table_row(check), style_of(check)};
    row.cells.emplace_back(check.rule->key);
    (check.limit ? limited : others).push_back(std::move(row));
  }
  Cells headings = kTableHeadings;
  headings.emplace_back("policy key");
  std::string html = "<h2>Checks</h2>\n" + html_table("checks", headings, limited) +
                     html_list(report_notes(report));
  if (others.empty()) return html;
  return html +
         fmt::format("<details><summary>Figures with no limit ({})</summary>\n{}</details>\n",
                     others.size(), html_table("checks", headings, others));
}

double limit_on(const Decision& decision, Metric metric) {
  for (const Check& check : decision.checks) {
    if (check.finding.metric == metric) return check.limit.value_or(NAN);
  }
  return NAN;
}

// The candidate's figures, numbered from 1. The limit is on their mean.
std::string numbered_plot(std::string title, const std::vector<double>& figures, double limit,
                          double origin) {
  Plot plot{std::move(title), {}, {{"candidate", {}}}, std::vector(figures.size(), limit), origin};
  for (const double figure : figures) {
    plot.labels.push_back(std::to_string(plot.labels.size() + 1));
    plot.series[0].points.push_back({figure});
  }
  return plot.html();
}

std::string text_plots(const TextEvidence& text, const Decision& decision) {
  const auto by_chunk = [&](const char* title, Metric metric, double origin, auto figure) {
    return numbered_plot(title, transformed(text.scores.chunks, figure), limit_on(decision, metric),
                         origin);
  };
  if (!text.same_vocabulary) {
    return by_chunk("Bits per byte over the base's, by chunk", Metric::kBitsPerByteRatio, 1,
                    [](const ChunkScore& chunk) { return chunk.loss / chunk.base_loss; });
  }
  std::string plots = by_chunk("Perplexity over the base's, by chunk", Metric::kPerplexityRatio, 1,
                               [](const ChunkScore& chunk) {
                                 return std::exp((chunk.loss - chunk.base_loss) / chunk.tokens);
                               });
  if (text.scores.divergence.mean() == 0) return plots;
  plots += by_chunk("Mean KL divergence in nats, by chunk", Metric::kKlMean, 0,
                    [](const ChunkScore& chunk) { return chunk.divergence / chunk.tokens; });
  Plot tail{"KL divergence of a token in nats, by percentile", {}, {{"candidate", {}}}};
  tail.logarithmic = true;
  for (const double percentile : {10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 100.0}) {
    tail.labels.push_back(fmt::format("{:g}", percentile));
    tail.series[0].points.push_back({text.scores.divergences.quantile(percentile / 100)});
    tail.limits.push_back(percentile == 99 ? limit_on(decision, Metric::kKlP99) : NAN);
  }
  return plots + tail.html();
}

std::string accuracy_plot(const Decision& decision) {
  Plot plot{"Change in accuracy in points, with its 95% interval", {}, {{"candidate", {}}}};
  for (const Check& check : decision.checks) {
    const Finding& finding = check.finding;
    if (finding.metric == Metric::kAccuracyGain && finding.sides && !plot.limits.empty()) {
      plot.limits.back() =
          100 * check.limit.value_or(NAN);  // the stricter, and it follows the drop
    }
    if (finding.metric != Metric::kAccuracyDrop || !finding.sides) continue;
    const Estimate change = finding.estimate.negated();
    plot.labels.push_back(finding.task);
    plot.series[0].points.push_back({100 * change.value, 100 * change.low, 100 * change.high});
    plot.limits.push_back(-100 * check.limit.value_or(NAN));
  }
  return plot.labels.empty() ? "" : plot.html();
}

std::string speed_plot(std::string_view phase, const Both<Cost>& costs,
                       std::vector<double> Cost::*rates, double least_ratio) {
  Plot plot{fmt::format("{} in tokens/s, by repetition", phase), {}, {}};
  for (const size_t side : {kBase, kCandidate}) {
    plot.series.push_back({kSideNames[side], {}});
    for (const double rate : costs[side].*rates) plot.series.back().points.push_back({rate});
  }
  for (const double rate : costs[kBase].*rates) {
    plot.labels.push_back(std::to_string(plot.labels.size() + 1));
    plot.limits.push_back(least_ratio * rate);
  }
  return plot.labels.empty() ? "" : plot.html();
}

std::string plots_html(const Report& report) {
  const Evidence& evidence = report.evidence;
  const Decision& decision = report.decision;
  std::string plots;
  if (evidence.text && evidence.text->problem.empty())
    plots += text_plots(*evidence.text, decision);
  plots += accuracy_plot(decision);
  if (evidence.costs) {
    plots += speed_plot("Prefill", *evidence.costs, &Cost::prefill_rates,
                        limit_on(decision, Metric::kPrefillSpeedRatio));
    plots += speed_plot("Decode", *evidence.costs, &Cost::decode_rates,
                        limit_on(decision, Metric::kDecodeSpeedRatio));
  }
  if (plots.empty()) return "";
  return "<h2>Plots</h2>\n<p class=\"kind\">A limit holds for the mean of all chunks or "
         "repetitions, so a single one may lie beyond it.</p>\n<div class=\"plots\">" +
         plots + "</div>\n";
}

std::string shortened(const std::string& text) {
  return text.size() <= kLongestTextShown ? text : text.substr(0, kLongestTextShown) + "…";
}

std::string attempt_text(const Item& item, const Attempt& attempt) {
  const bool weighed = !attempt.response.log_likelihoods.empty();
  return (attempt.correct ? "right: " : "wrong: ") +
         shortened(weighed ? item.choices[*attempt.choice] : attempt.response.reply);
}

std::string changed_items_html(const Task& task, const TaskEvidence& evidence) {
  if (!evidence.problem.empty()) return "";
  std::vector<HtmlRow> rows;
  size_t changed = 0;
  for (size_t i = 0; i < task.items.size(); ++i) {
    const Item& item = task.items[i];
    const Attempt& base = evidence.attempts[kBase][i];
    const Attempt& candidate = evidence.attempts[kCandidate][i];
    if (base.correct == candidate.correct || ++changed > kMostItemsShown) continue;
    rows.push_back(
        {{std::to_string(item.line), item.trained_on ? "yes" : "no", shortened(item.prompt),
          attempt_text(item, base), attempt_text(item, candidate)}});
  }
  std::string heading = fmt::format("<h2>{}: {} of {} items changed</h2>\n", escape_html(task.name),
                                    changed, task.items.size());
  if (changed == 0) return heading;
  return heading +
         html_table("texts", Cells{"line", "trained on", "prompt", "base", "candidate"}, rows) +
         (changed > kMostItemsShown ? "<p>The JSON report has the rest.</p>\n" : "");
}

std::string inputs_html(const Report& report) {
  std::vector<HtmlRow> rows;
  for (const Input& input : report.inputs) {
    rows.push_back({{input.role, format_bytes(input.bytes), input.shown_path(), input.sha256}});
  }
  return fmt::format("<h2>Inputs</h2>\n{}<p><code>{}</code></p>\n<p>lathe {} on {}</p>\n",
                     html_table("texts", Cells{"role", "size", "file", "SHA-256"}, rows),
                     escape_html(quote_words(report.command)), LATHE_VERSION,
                     escape_html(machine::cpu_name()));
}

}  // namespace

std::string html_report(const Report& report) {
  std::string html = html_head("lathe gate report", headline(report.decision));
  html += fmt::format("<p class=\"verdict {}\">{}</p>\n",
                      kVerdictStyles.at(static_cast<size_t>(report.decision.verdict)),
                      escape_html(report.decision.summary()));
  html += checks_html(report) + plots_html(report) + sides_html(report);
  for (size_t i = 0; i < report.trial.tasks.size(); ++i) {
    html += changed_items_html(report.trial.tasks[i], report.evidence.tasks[i]);
  }
  return html + inputs_html(report) + "</html>\n";
}

}  // namespace lathe::gate
