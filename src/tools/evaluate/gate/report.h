#pragma once

#include <string>
#include <vector>

#include "tools/evaluate/gate/decision.h"
#include "tools/evaluate/gate/inputs.h"
#include "tools/evaluate/reporting.h"

namespace lathe::gate {

struct Report {
  std::vector<std::string> command;
  std::vector<Input> inputs;
  Trial trial;
  Policy policy;
  Evidence evidence;
  Decision decision;
};

// "The candidate is 61% smaller and 2.7 times as fast; perplexity is 4.8% worse, which is ..."
std::string headline(const Decision& decision);
std::string format_figure(const Rule& rule, double value);
// The table of checks, which the terminal and the page share.
extern const Cells kTableHeadings;
Cells table_row(const Check& check);
// What a reader must know beyond the table: why a check did not run, and what weakens one that did.
std::vector<std::string> report_notes(const Report& report);

std::string text_report(const Report& report);
std::string json_report(const Report& report);
// One page that loads nothing and runs no script.
std::string html_report(const Report& report);

}  // namespace lathe::gate
