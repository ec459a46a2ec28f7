#include "flags/spelling.h"

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "base/strings.h"

namespace lathe {
namespace {

// The fewest letters to add, drop, replace or swap with a neighbour.
size_t slips_between(std::string_view one, std::string_view other) {
  std::vector slips(one.size() + 1, std::vector<size_t>(other.size() + 1));
  for (size_t i = 0; i <= one.size(); ++i) {
    for (size_t j = 0; j <= other.size(); ++j) {
      size_t& fewest = slips[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      fewest = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                         slips[i - 1][j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1]) {
        fewest = std::min(fewest, slips[i - 2][j - 2] + 1);
      }
    }
  }
  return slips.back().back();
}

}  // namespace

std::string did_you_mean(std::string_view typed, std::span<const std::string> known) {
  constexpr size_t kShortestBeginning = 3;
  const std::string word = ascii::lower_case(without_leading(typed, "-/"));
  const size_t most = word.size() > 4 ? 2 : 1;
  size_t fewest = most + 1;
  std::string nearest;
  for (const std::string& each : known) {
    const std::string_view letters = without_leading(each, "-/");
    if (word.size() > letters.size() + most) continue;
    const bool begins = word.size() >= kShortestBeginning && letters.starts_with(word);
    const size_t slips = std::min(slips_between(word, letters), begins ? most : fewest);
    if (slips >= fewest) continue;
    fewest = slips;
    nearest = each;
  }
  return nearest.empty() ? "" : "did you mean " + nearest + "? ";
}

}  // namespace lathe
