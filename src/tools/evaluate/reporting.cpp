#include "tools/evaluate/reporting.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/utf8.h"
#include "tools/common/report_formats.h"
#include "tools/evaluate/assets.h"

namespace lathe {
namespace {

std::filesystem::path report_path(std::filesystem::path name, std::string_view usual_name,
                                  std::string_view extension) {
  if (!name.has_filename()) name /= usual_name;
  if (name.extension() == ".json" || name.extension() == ".html") name.replace_extension();
  return name += extension;
}

}  // namespace

ReportFiles::ReportFiles(const std::filesystem::path& name, std::string_view usual_name)
    : json(report_path(name, usual_name, ".json")), html(report_path(name, usual_name, ".html")) {}

void ReportFiles::commit(std::string_view json_text, std::string_view html_text) {
  json.write(json_text);
  html.write(html_text);
  AtomicFile::commit_together(std::array{&json, &html});
}

std::string text_table(std::span<const Cells> rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row[i].size());
  }
  std::string text;
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = utf8::printable(row[i]);
      text += alignments[i] == 'l' ? fmt::format("{:<{}}  ", cell, widths[i])
                                   : fmt::format("{:>{}}  ", cell, widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string escape_html(std::string_view text) {
  return with_html_references(utf8::printable(text));
}

std::string html_head(std::string_view kind, std::string_view headline) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{0}</title>
<style>{2}{3}</style>
<p class="kind">{0}</p>
<h1>{1}</h1>
)",
                     escape_html(kind), escape_html(headline), evaluation_asset("theme.css"),
                     evaluation_asset("report.css"));
}

std::string html_list(std::span<const std::string> items) {
  std::string html = "<ul>\n";
  for (const std::string& item : items) html += fmt::format("<li>{}</li>\n", escape_html(item));
  return html + "</ul>\n";
}

std::string html_table(std::string_view style, const Cells& headings,
                       std::span<const HtmlRow> rows) {
  std::string html = fmt::format("<table class=\"{}\">\n<tr>", style);
  for (const std::string& heading : headings) html += "<th>" + escape_html(heading) + "</th>";
  for (const HtmlRow& row : rows) {
    html += fmt::format("</tr>\n<tr class=\"{}\">", row.style);
    for (size_t i = 0; i < row.cells.size(); ++i) {
      html += fmt::format(R"(<td data-heading="{}">{}</td>)", escape_html(headings.at(i)),
                          escape_html(row.cells[i]));
    }
  }
  return html + "</tr>\n</table>\n";
}

}  // namespace lathe
