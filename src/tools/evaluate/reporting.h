#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/atomic_file.h"

// What the reports of all commands share.
namespace lathe {

using Cells = std::vector<std::string>;

// NAME.json and NAME.html, which appear together or not at all. A bad place shows on opening.
struct ReportFiles {
  // `name` may have either extension, or end in a slash to be a folder.
  ReportFiles(const std::filesystem::path& name, std::string_view usual_name);

  void commit(std::string_view json_text, std::string_view html_text);
  std::string names() const { return json.path().string() + " and " + html.path().string(); }

  AtomicFile json;
  AtomicFile html;
};

// For a terminal. `alignments` has an `l` or an `r` for each column.
std::string text_table(std::span<const Cells> rows, std::string_view alignments);

// Makes any bytes safe as an element's text or as a quoted attribute.
std::string escape_html(std::string_view text);
// Starts a page that loads nothing and runs no script. Its classes are those of assets/report.css.
std::string html_head(std::string_view kind, std::string_view headline);
std::string html_list(std::span<const std::string> items);

struct HtmlRow {
  Cells cells;
  std::string_view style = {};
};

std::string html_table(std::string_view style, const Cells& headings,
                       std::span<const HtmlRow> rows);

}  // namespace lathe
