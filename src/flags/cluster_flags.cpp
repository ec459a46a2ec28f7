#include "flags/cluster_flags.h"

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "base/strings.h"
#include "flags/value_flags.h"

namespace lathe {
namespace {

constexpr int64_t kLongestRankTimeout = 3600;

std::vector<size_t> read_layer_split(const std::string& text) {
  std::vector<size_t> parts;
  for (const std::string_view word : split_at(text, ',')) {
    const uint32_t part = read_decimal<uint32_t>(word).value_or(0);
    if (part == 0)
      refuse_value("--layer-split", "a whole number above 0 for each rank, such as 20,12", text);
    parts.push_back(part);
  }
  return parts;
}

}  // namespace

void add_cluster_flags(CLI::App& command, EngineOptions& options) {
  const auto store_split = [&options](const std::string& text) {
    options.layer_split = read_layer_split(text);
  };
  const FlagGroup group(command, "Under mpirun");
  add_value_flag(command, "--layer-split", "N,N,...", store_split,
                 "Each rank's layers, as counts or in proportion; by default by their memory");
  add_count_flag(command, "--rank-timeout", options.rank_timeout, 1, kLongestRankTimeout,
                 "Seconds of silence from a rank after which the job fails");
}

}  // namespace lathe
