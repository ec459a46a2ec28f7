#include "host/keep_alive.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/numbers.h"

namespace lathe {
namespace {

constexpr std::array<std::pair<std::string_view, double>, 7> kSecondsInUnit{
    {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}}};
// Ollama's clients write "for ever" as the longest duration, which no clock could add.
constexpr double kLongestKeepAliveSeconds = 1e9;

std::optional<double> seconds_with_units(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789.";
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative || text.starts_with('+') ? 1 : 0);
  double seconds = 0;
  do {
    const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
    const size_t end = std::min(text.find_first_of(kDigits, digits), text.size());
    const std::optional<double> number = read_real(text.substr(0, digits));
    const auto* unit = std::ranges::find(kSecondsInUnit, text.substr(digits, end - digits),
                                         [](const auto& each) { return each.first; });
    if (!number || unit == kSecondsInUnit.end()) return std::nullopt;
    seconds += *number * unit->second;
    text.remove_prefix(end);
  } while (!text.empty());
  return is_negative ? -seconds : seconds;
}

}  // namespace

std::optional<KeepAlive> read_keep_alive(std::string_view text) {
  std::optional<double> seconds = read_real(text);
  if (!seconds) seconds = seconds_with_units(text);
  if (!seconds || std::isnan(*seconds)) return std::nullopt;
  if (*seconds < 0 || *seconds > kLongestKeepAliveSeconds) return kForEver;
  return KeepAlive(std::llround(*seconds * 1000));
}

}  // namespace lathe
