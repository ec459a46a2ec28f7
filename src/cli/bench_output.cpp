#include "cli/bench_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/machine.h"
#include "base/numa.h"
#include "base/strings.h"
#include "base/units.h"

namespace lathe::cli {
namespace {

constexpr std::string_view kSpeedCells = "| {:8} | {:>7} | {:>16} | {:>19} |";
constexpr std::string_view kCeilingCells = " {:>9} | {:>7} | {:24} |";

Json operation_json(const SpeedResult& result, const Operation& operation) {
  const auto tokens = static_cast<double>(result.tokens());
  Json row = {{"name", operation.name},
              {"ms_per_token", 1e3 * operation.seconds / tokens},
              {"time_share", operation.seconds / result.total().seconds},
              {"gb_per_s", operation.work.bytes / operation.seconds / 1e9},
              {"gmac_per_s", operation.work.multiply_adds() / operation.seconds / 1e9},
              {"barriers_per_token", operation.parallel_loops / tokens}};
  if (result.ceilings) {
    row["ceiling_share"] = result.ceilings->least_seconds(operation.work) / operation.seconds;
  }
  return row;
}

// The slowest first, and then their total.
Json profile_json(const SpeedResult& result) {
  std::vector<Operation> operations = result.operations;
  std::ranges::sort(operations,
                    [](const Operation& a, const Operation& b) { return a.seconds > b.seconds; });
  operations.push_back(result.total());
  return transformed(operations,
                     [&](auto& operation) { return operation_json(result, operation); });
}

Json ceiling_json(const SpeedResult& result, const Ceilings& ceilings) {
  const Work work = result.total().work;
  const double ceiling = result.tokens() / ceilings.least_seconds(work);
  return {{"ceiling_ts", ceiling},
          {"ceiling_share", result.mean() / ceiling},
          {"bound_by", ceilings.is_bound_by_memory(work) ? "memory" : "arithmetic"},
          {"peak_gb_per_s", ceilings.bytes / 1e9},
          {"peak_int8_gmac_per_s", ceilings.int8_multiply_adds / 1e9},
          {"peak_float_gmac_per_s", ceilings.float_multiply_adds / 1e9}};
}

// A card counts no work, so its share of the bandwidth is that of the weights alone.
Json cards_json(const Plan& plan, const SpeedResult& result) {
  const auto models =
      transformed(plan.cards, [](const CardShare& share) { return share.card.model; });
  Json row = {{"gpu_info", fmt::format("{}", fmt::join(models, ", "))}};
  if (result.test.generated == 0 || plan.weights.resident_bytes + plan.weights.mapped_bytes != 0)
    return row;
  const double bytes = static_cast<double>(plan.weights.read_bytes) * plan.depths.usual().loops;
  row["gpu_bandwidth_share"] =
      bytes * result.mean() / result.test.rows / plan.cards[0].card.bytes_per_second;
  return row;
}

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
  if (count("rows") > 1) name += fmt::format(" by {}", count("rows"));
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
  if (test.contains("gpu_bandwidth_share"))
    fmt::print(" {} of the card's bandwidth", share_cell(test, "gpu_bandwidth_share", 0));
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

}  // namespace

Json speed_json(std::string_view model, const Plan& plan, const SpeedResult& result) {
  const Work work = result.total().work;
  Json row = {{"build", "lathe " LATHE_VERSION},
              {"cpu_info", machine::cpu_name()},
              {"isa", plan.cards.empty() ? plan.kernels->name : "cuda"},
              {"model_filename", model},
              {"model_size", plan.weights.total_bytes},
              {"n_batch", plan.batch_size},
              {"n_threads", plan.threads},
              {"n_prompt", result.test.prompt},
              {"n_gen", result.test.generated},
              {"n_depth", result.test.depth},
              {"top_k", result.test.likeliest},
              {"rows", result.test.rows},
              {"avg_ts", result.mean()},
              {"stddev_ts", result.deviation()},
              {"samples_ts", result.rates},
              {"random_cache", result.test.random_cache},
              {"bytes_per_token", work.bytes / result.tokens()},
              {"int8_macs_per_token", work.int8_multiply_adds / result.tokens()},
              {"float_macs_per_token", work.float_multiply_adds / result.tokens()}};
  if (!plan.cards.empty()) row.update(cards_json(plan, result));
  if (result.ceilings) row.update(ceiling_json(result, *result.ceilings));
  if (result.test.by_operation) row["profile"] = profile_json(result);
  return row;
}

void print_speed(const Json& test, bool first) {
  const bool has_profile = test.contains("profile");
  if (first || has_profile) print_speed_heading(test);
  print_speed_row(test);
  if (has_profile) print_profile(test);
  std::fflush(stdout);
}

// The report is meant to be published, so it leaves out the folders of the model's path.
void print_machine(std::string_view model, std::string_view architecture, const Plan& plan) {
  std::filesystem::path name(model);
  if (!name.has_filename()) name = name.parent_path();
  fmt::print("- lathe {}, with {} kernels\n", LATHE_VERSION, plan.kernels->name);
  fmt::print("- CPU: {}; usable cores: {}; logical CPUs: {}; NUMA nodes: {}{}\n",
             machine::cpu_name(), machine::usable_cores(), machine::allowed_cpus().size(),
             std::max({machine::nodes().size(), numa::adopted_nodes().size(), size_t{1}}),
             numa::adopted_nodes().empty() ? "" : ", with --numa");
  fmt::print("- Memory: {} available\n", format_bytes(plan.available_bytes));
  fmt::print("- Model: {} ({}), {} of weights, {}\n\n", name.filename().string(), architecture,
             format_bytes(plan.weights.total_bytes),
             plan.weights.mapped_bytes == 0 ? "none mapped"
                                            : format_bytes(plan.weights.mapped_bytes) + " mapped");
}

void print_scaling(const Json& results, size_t tests) {
  const Json& last = results.back();
  std::vector<std::pair<std::string, std::string>> cells{
      {"threads", figure_cell(last, "n_threads", 0)},
      {"reads GB/s", figure_cell(last, "peak_gb_per_s", 1)},
      {"int8 GMAC/s", figure_cell(last, "peak_int8_gmac_per_s", 0)}};
  for (size_t i = 0; i < tests; ++i) {
    const Json& test = results[results.size() - tests + i];
    const double speed = test["avg_ts"].get<double>();
    cells.emplace_back(fmt::format("{:>17}", speed_test_name(test) + " tokens/s"),
                       fmt::format("{:.1f} ± {:.1f}", speed, test["stddev_ts"].get<double>()));
    cells.emplace_back("speed-up",
                       fmt::format("{:.2f}", speed / results[i]["avg_ts"].get<double>()));
    cells.emplace_back(fmt::format("{:>18}", "reached"),
                       fmt::format("{} of {}", share_cell(test, "ceiling_share", 0),
                                   test["bound_by"].get<std::string>()));
  }
  if (results.size() == tests) {
    for (const auto& cell : cells) fmt::print("| {} ", cell.first);
    fmt::print("|\n");
    for (const auto& cell : cells) fmt::print("| {:->{}} ", ":", cell.first.size());
    fmt::print("|\n");
  }
  for (const auto& [heading, text] : cells) fmt::print("| {:>{}} ", text, heading.size());
  fmt::print("|\n");
  std::fflush(stdout);
}

}  // namespace lathe::cli
