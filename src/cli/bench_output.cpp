#include "cli/bench_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace lathe::cli {
namespace {

constexpr std::string_view kSpeedCells = "| {:8} | {:>7} | {:>16} | {:>19} |";
constexpr std::string_view kCeilingCells = " {:>9} | {:>7} | {:24} |";

// Empty for a figure that is absent or zero.
std::string figure_cell(const Json& row, const char* field, int decimals) {
  const double value = row.value(field, 0.0);
  return value == 0 ? "" : fmt::format("{:.{}f}", value, decimals);
}

std::string share_cell(const Json& row, const char* field, int decimals) {
  const double value = row.value(field, 0.0);
  return value == 0 ? "" : fmt::format("{:.{}f}%", 100 * value, decimals);
}

std::string speed_test_name(const Json& test) {
  const auto count = [&](const char* field) { return test[field].get<size_t>(); };
  std::string name =
      fmt::format("{}{}", count("n_prompt") > 0 ? "pp" : "tg", count("n_prompt") + count("n_gen"));
  if (count("top_k") > 0) name += fmt::format(" top {}", count("top_k"));
  if (count("n_depth") > 0) name += fmt::format(" @ d{}", count("n_depth"));
  if (test["random_cache"].get<bool>()) name += ", random cache";
  return name;
}

std::string ceiling_cause(const Json& test) {
  if (test["bound_by"] == "memory") {
    return fmt::format("reading {} GB/s", figure_cell(test, "peak_gb_per_s", 1));
  }
  const double int8 = test["int8_macs_per_token"].get<double>();
  const double floats = test["float_macs_per_token"].get<double>();
  return int8 >= floats
             ? fmt::format("{} G int8 MAC/s", figure_cell(test, "peak_int8_gmac_per_s", 0))
             : fmt::format("{} G float MAC/s", figure_cell(test, "peak_float_gmac_per_s", 0));
}

}  // namespace

void print_speed_heading(const Json& test) {
  const bool has_ceiling = test.contains("ceiling_ts");
  fmt::print(kSpeedCells, "isa", "threads", "test", "tokens/s");
  if (has_ceiling) fmt::print(kCeilingCells, "ceiling", "reached", "set by");
  fmt::print("\n| {0:-<8} | {0:->7} | {0:->16} | {0:->19} |", "");
  if (has_ceiling) fmt::print(" {0:->9} | {0:->7} | {0:-<24} |", "");
  fmt::print("\n");
}

void print_speed_row(const Json& test) {
  fmt::print(kSpeedCells, test["isa"].get<std::string>(), test["n_threads"].get<size_t>(),
             speed_test_name(test),
             fmt::format("{:.2f} ± {:.2f}", test["avg_ts"].get<double>(),
                         test["stddev_ts"].get<double>()));
  if (test.contains("ceiling_ts")) {
    fmt::print(kCeilingCells, figure_cell(test, "ceiling_ts", 2),
               share_cell(test, "ceiling_share", 0), ceiling_cause(test));
  }
  fmt::print("\n");
}

void print_profile(const Json& test) {
  size_t width = 0;
  for (const Json& row : test["profile"]) {
    width = std::max(width, row["name"].get<std::string>().size());
  }
  constexpr std::string_view kRow = "| {:{}} | {:>9} | {:>6} | {:>6} | {:>7} | {:>10} | {:>14} |\n";
  fmt::print("\n");
  fmt::print(kRow, "operation", width, "ms/token", "time", "GB/s", "GMAC/s", "of ceiling",
             "barriers/token");
  fmt::print("| {0:-<{1}} | {0:->9} | {0:->6} | {0:->6} | {0:->7} | {0:->10} | {0:->14} |\n", "",
             width);
  for (const Json& row : test["profile"]) {
    fmt::print(kRow, row["name"].get<std::string>(), width, figure_cell(row, "ms_per_token", 4),
               share_cell(row, "time_share", 1), figure_cell(row, "gb_per_s", 1),
               figure_cell(row, "gmac_per_s", 1), share_cell(row, "ceiling_share", 0),
               figure_cell(row, "barriers_per_token", 2));
  }
  fmt::print("\n");
}

}  // namespace lathe::cli
