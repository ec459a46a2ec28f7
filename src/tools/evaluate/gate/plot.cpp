#include "tools/evaluate/gate/plot.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "tools/evaluate/reporting.h"

namespace lathe::gate {
namespace {

constexpr double kPlotWidth = 360;
constexpr double kPlotHeight = 200;
constexpr double kAxisLeft = 50;
constexpr double kAxisTop = 12;
constexpr double kAxisBottom = 174;
constexpr size_t kMostLabels = 10;
constexpr size_t kLabelLetters = 48;  // that fit side by side

// A vertical axis that starts and ends on round numbers.
class Axis {
 public:
  explicit Axis(const Plot& plot) : logarithmic_(plot.logarithmic), origin_(plot.origin) {
    if (!logarithmic_) cover(origin_);
    for (const double limit : plot.limits) cover(limit);
    for (const Plot::Series& series : plot.series) {
      for (const Estimate& point : series.points) {
        for (const double value : {point.value, point.low, point.high}) cover(value);
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    if (low_ == high_) high_ += 1;
    const double rough = (high_ - low_) / 5;
    step_ = std::pow(10, std::floor(std::log10(rough)));
    step_ *= rough > 5 * step_ ? 10 : rough > 2 * step_ ? 5 : 2;
    if (logarithmic_) step_ = std::max(step_, 1.0);
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
  }

  bool shows(double value) const { return std::isfinite(scaled(value)); }
  double y(double value) const {
    return kAxisBottom - (scaled(value) - low_) / (high_ - low_) * (kAxisBottom - kAxisTop);
  }

  std::string grid() const {
    std::string svg;
    for (long tick = std::lround(low_ / step_); tick <= std::lround(high_ / step_); ++tick) {
      const double value = logarithmic_ ? std::pow(10, tick * step_) : tick * step_;
      svg += fmt::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)",
                         std::abs(value - origin_) < 1e-9 * step_ ? "zero" : "grid", kAxisLeft,
                         y(value), kPlotWidth);
      svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)", kAxisLeft - 6,
                         y(value) + 4, value);
    }
    return svg;
  }

 private:
  double scaled(double value) const { return logarithmic_ ? std::log10(value) : value; }
  void cover(double value) {
    if (!shows(value)) return;
    low_ = std::min(low_, scaled(value));
    high_ = std::max(high_, scaled(value));
  }

  bool logarithmic_;
  double origin_;
  double low_ = INFINITY;
  double high_ = -INFINITY;
  double step_ = 1;
};

std::string point_svg(const Axis& axis, double x, const Estimate& point, const std::string& label) {
  if (!axis.shows(point.value)) return "";
  std::string svg;
  if (axis.shows(point.low) && axis.shows(point.high)) {
    svg = fmt::format(R"(<path d="M{:.1f} {:.1f}V{:.1f}"/>)", x, axis.y(point.low),
                      axis.y(point.high));
  }
  return svg +
         fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}: {:.4g}</title></circle>)",
                     x, axis.y(point.value), escape_html(label), point.value);
}

}  // namespace

std::string Plot::html() const {
  const Axis axis(*this);
  const auto x = [this](size_t index) {
    return kAxisLeft + (index + 0.5) / labels.size() * (kPlotWidth - kAxisLeft);
  };
  std::string svg = axis.grid();
  const size_t stride = divide_up(labels.size(), kMostLabels);
  for (size_t i = 0; i < labels.size(); i += stride) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(i),
                       kAxisBottom + 18,
                       escape_html(labels[i].substr(0, kLabelLetters * stride / labels.size())));
  }
  std::string legend;
  for (const Series& one : series) {
    svg += fmt::format(R"(<g class="{}">)", one.name);
    for (size_t i = 0; i < one.points.size(); ++i) {
      svg += point_svg(axis, x(i), one.points[i], labels[i]);
    }
    svg += "</g>";
    if (series.size() > 1) legend += fmt::format(R"( <span class="{0}">● {0}</span>)", one.name);
  }
  std::string lines;
  for (size_t i = 0; i < limits.size(); ++i) {
    if (!axis.shows(limits[i])) continue;
    const size_t first = i;
    while (i + 1 < limits.size() && limits[i + 1] == limits[first]) ++i;
    const double half = x(0) - kAxisLeft;
    lines += fmt::format("M{:.1f} {:.1f}H{:.1f}", x(first) - half, axis.y(limits[i]), x(i) + half);
  }
  if (!lines.empty()) {
    svg += fmt::format(R"(<g class="limit"><path d="{}"/></g>)", lines);
    legend += R"( <span class="limit">- - limit</span>)";
  }
  return fmt::format(R"(<figure><figcaption>{0}{1}</figcaption>)"
                     R"(<svg viewBox="0 0 {2} {3}" role="img" aria-label="{0}">{4}</svg></figure>)",
                     escape_html(title), legend, kPlotWidth, kPlotHeight, svg);
}

}  // namespace lathe::gate
