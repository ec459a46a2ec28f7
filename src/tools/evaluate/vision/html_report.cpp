#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <span>

#include "tools/evaluate/vision/summary.h"

namespace lathe::vision_suite {
namespace {

std::string path_title(const PathInfo& path) {
  return fmt::format("{} through the {}", path.model.empty() ? "The model" : path.model, path.name);
}

std::string suite_headline(const Report& report) {
  const Json summaries = summarize(report);
  std::vector<std::string> scores;
  for (const PathInfo& path : report.paths) {
    for (const Json& row : summaries) {
      if (row["path"] != path.name || row["case"] != kOverall) continue;
      const Json& mean = row["mean"];
      scores.push_back(path_title(path) + (mean.is_null()
                                               ? " has no score"
                                               : " scores " + percent(mean.get<double>())));
    }
  }
  return fmt::to_string(fmt::join(scores, ". "));
}

std::string score_bar(const Json& row) {
  const std::string name = escape_html(row["case"].get<std::string>());
  const char* style = row["case"] == kOverall ? "overall" : "";
  std::string bar;
  std::optional<double> mean;
  if (!row["mean"].is_null()) {
    mean = row["mean"].get<double>();
    bar = fmt::format(R"(<i class="mean" style="right:{}"></i>)"
                      R"(<i class="spread" style="left:{};right:{}"></i>)",
                      percent(1 - *mean), percent(row["min"].get<double>()),
                      percent(1 - row["max"].get<double>()));
  }
  return fmt::format(R"(<span class="{0}">{1}</span><span class="track">{2}</span>)"
                     "<span class=\"{0}\">{3}</span>\n",
                     style, name, bar, percent(mean));
}

std::string charts_html(const Report& report) {
  const Json summaries = summarize(report);
  std::string html;
  for (const PathInfo& path : report.paths) {
    if (report.paths.size() > 1) html += "<h3>" + escape_html(path_title(path)) + "</h3>\n";
    html += "<div class=\"scores\">\n";
    for (const Json& row : summaries) html += row["path"] == path.name ? score_bar(row) : "";
    html += "</div>\n";
  }
  return html +
         "<p class=\"kind\">A bar is a case's mean score, and its line reaches from the worst run "
         "to the best.</p>\n";
}

std::string summary_html(const Report& report) {
  const std::vector<Cells> table = summary_table(report);
  std::vector<HtmlRow> rows;
  for (const Cells& row : std::span(table).subspan(1)) {
    rows.push_back({row, row[1] == kOverall ? "overall" : ""});
  }
  return html_list(summary_notes(report)) + "<details><summary>All figures</summary>\n" +
         html_table("summary", table[0], rows) + "</details>\n";
}

std::string setup_html(const Report& report) {
  std::vector<HtmlRow> rows;
  for (const PathInfo& path : report.paths) rows.push_back({{path.name, path.model, path.target}});
  const Settings& settings = report.settings;
  return html_table("texts", Cells{"path", "model", "URL or command"}, rows) +
         fmt::format("<p>{}: <code>--seed {} --runs {} --timeout {} -n {} --temp {}</code></p>\n",
                     escape_html(report.build), settings.seed, settings.runs,
                     settings.timeout_seconds, settings.max_tokens, settings.temperature);
}

std::string fields_html(const Item& item, const Attempt& attempt) {
  std::vector<HtmlRow> rows;
  for (size_t i = 0; i < item.truth.size(); ++i) {
    const Field& field = item.truth[i];
    Cells cells{field.label,
                field.value + (field.tolerance > 0 ? fmt::format(" ± {}", field.tolerance) : ""),
                "", ""};
    if (attempt.fields.empty()) {
      rows.push_back({cells});
      continue;
    }
    const FieldScore& score = attempt.fields[i];
    cells[2] = fmt::format("{}", fmt::join(score.read, "\n"));
    cells[3] = verdict_name(score.verdict);
    rows.push_back({cells, score.verdict == Verdict::kRight ? "passed" : "failed"});
  }
  return html_table("fields", Cells{"field", "truth", "read as", "verdict"}, rows);
}

std::string attempt_html(const Item& item, const Attempt& attempt) {
  std::string html =
      fmt::format("<h3>Run {}, {}: {}{} · {}{} after {:.1f} s</h3>\n", item.run,
                  escape_html(attempt.path), attempt.score ? percent(attempt.score) : "no score",
                  attempt.old_score ? " (was " + percent(attempt.old_score) + ")" : "",
                  outcome_name(attempt.outcome), attempt.reply.cut_short ? ", cut short," : "",
                  attempt.seconds);
  if (!attempt.problem.empty())
    html += fmt::format("<pre class=\"failed\">{}</pre>\n", escape_html(attempt.problem));
  html += fields_html(item, attempt);
  if (!attempt.reply.reasoning.empty()) {
    html += fmt::format("<details><summary>Reasoning</summary><pre>\n{}</pre></details>\n",
                        escape_html(attempt.reply.reasoning));
  }
  return html + fmt::format("<pre class=\"reply\">\n{}</pre>\n", escape_html(attempt.reply.text));
}

std::string item_html(const Item& item) {
  std::string attempts;
  for (const Attempt& attempt : item.attempts) attempts += attempt_html(item, attempt);
  return fmt::format(
      R"(<div class="item"><figure><img alt="The picture of run {}" src="data:image/png;base64,{}">
<figcaption>{}</figcaption></figure>
<div class="attempts">{}</div></div>
)",
      item.run, escape_html(item.png_base64), escape_html(item.prompt), attempts);
}

}  // namespace

std::string html_report(const Report& report) {
  std::string html = html_head("lathe vision suite", suite_headline(report)) + charts_html(report) +
                     summary_html(report) + setup_html(report);
  for (const std::string& name : case_names(report)) {
    if (name == kOverall) continue;
    html += fmt::format("<h2>{}</h2>\n", escape_html(name));
    for (const Item& item : report.items) {
      if (item.case_name == name) html += item_html(item);
    }
  }
  return html + "</html>\n";
}

}  // namespace lathe::vision_suite
