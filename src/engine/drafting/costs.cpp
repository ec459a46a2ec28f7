#include "engine/drafting/costs.h"

#include <algorithm>

namespace lathe {
namespace {

constexpr double kCheapestShare = 0.01;

// Equal steps settle on the median, which a pass that the system held up does not disturb.
void nudge(double& share, bool up) {
  constexpr double kStep = 1.08;
  share = std::clamp(up ? share * kStep : share / kStep, kCheapestShare, DraftCosts::kDearestShare);
}

}  // namespace

DraftCosts::Choice DraftCosts::choose(std::span<const double> chances, size_t shortest,
                                      size_t replies, double token_cost) const {
  Choice best;
  double all_right = 1;
  double tokens = 1;
  for (size_t length = 1; length <= chances.size(); ++length) {
    all_right *= chances[length - 1];
    tokens += all_right;
    const double cost = pass(replies * (1 + length)) / pass(replies) + length * token_cost;
    if (length >= shortest && tokens / cost >= best.gain) best = {length, tokens / cost};
  }
  return best;
}

// Only neighbours are compared, as the time of a pass drifts with its depth and the machine's load.
void DraftCosts::note_pass(size_t rows, double seconds) {
  if (last_rows_ != 0 && rows != last_rows_) {
    nudge(row_, (seconds > unit_seconds_ * pass(rows)) == (rows > last_rows_));
  }
  last_rows_ = rows;
  unit_seconds_ = seconds / pass(rows);
}

void DraftCosts::note_guess(size_t replies, double seconds) {
  if (last_rows_ != 0) nudge(guess_, seconds > guess_ * unit_seconds_ * pass(replies));
}

}  // namespace lathe
