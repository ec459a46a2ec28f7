#include "engine/sampling/dry.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/strings.h"

namespace lathe {
namespace {

// A penalty never becomes a ban, so it always leaves a token to choose.
constexpr double kMostDryPenalty = 1e30;

// How many of the last tokens begin after the last breaker has ended.
size_t tokens_since_breaker(std::span<const Token> recent, const DryOptions& options,
                            const Spelling& spelling) {
  constexpr size_t kReach = DryOptions::kLongestRepeat + DryOptions::kMaxBreakerBytes;
  std::string text;
  std::vector<size_t> starts;
  for (const Token token : recent.last(std::min(kReach, recent.size()))) {
    if (token < 0) {
      text.clear();
      starts.clear();
    } else {
      starts.push_back(text.size());
      text += spelling(token);
    }
  }
  size_t end = 0;
  for (const std::string& breaker : options.breakers) {
    const size_t at = text.rfind(breaker);
    if (at != std::string::npos) end = std::max(end, at + breaker.size());
  }
  return starts.end() - std::ranges::lower_bound(starts, end);
}

}  // namespace

void penalize_repeats(const DryOptions& options, std::span<const Token> history,
                      const Spelling& spelling, std::span<float> logits) {
  const std::span<const Token> recent = history.last(std::min(options.last_n, history.size()));
  const size_t longest =
      std::min(tokens_since_breaker(recent, options, spelling), DryOptions::kLongestRepeat);
  std::unordered_map<Token, size_t> repeats;  // the longest that each token would extend
  for (size_t at = 1; at < recent.size(); ++at) {
    const auto end = recent.rbegin() + std::min(longest, at);
    const size_t length =
        std::mismatch(recent.rbegin(), end, recent.first(at).rbegin()).first - recent.rbegin();
    if (length < options.allowed_length || recent[at] < 0) continue;
    repeats[recent[at]] = std::max(repeats[recent[at]], length);
  }
  for (const auto& [token, length] : repeats) {
    const std::string_view piece = spelling(token);
    const auto is_in_piece = [&](const std::string& breaker) { return contains(piece, breaker); };
    if (std::ranges::any_of(options.breakers, is_in_piece)) continue;
    const double growth = std::pow(double{options.base}, length - options.allowed_length);
    logits[token] -= static_cast<float>(std::min(options.multiplier * growth, kMostDryPenalty));
  }
}

}  // namespace lathe
