#pragma once

#include <string>
#include <vector>

#include "tools/evaluate/statistics.h"

namespace lathe::gate {

// Points, with their intervals, over evenly spaced labels.
struct Plot {
  struct Series {
    std::string name;  // also its class in the style sheet
    std::vector<Estimate> points;
  };

  std::string title;
  std::vector<std::string> labels;
  std::vector<Series> series;
  std::vector<double> limits = {};  // for each label; NaN for none
  double origin = 0;                // a linear axis includes it
  bool logarithmic = false;

  // A <figure> with an inline SVG.
  std::string html() const;
};

}  // namespace lathe::gate
