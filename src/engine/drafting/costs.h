#pragma once

#include <cstddef>
#include <span>

namespace lathe {

// What drafting costs, in passes of one row. It starts from an estimate and follows measured times,
// since a further row is nearly free or nearly a pass, depending on the model, depth and machine.
class DraftCosts {
 public:
  // At the dearest a sure draft still pays, so an estimate that is too high is measured again.
  static constexpr double kDearestShare = 0.8;

  struct Choice {
    size_t length = 0;
    double gain = 0;  // its expected speed over that without drafts
  };

  // The estimates for a further row, and for one pass of the draft model.
  DraftCosts(double row, double guess) : row_(row), guess_(guess) {}

  double pass(size_t rows) const { return 1 + row_ * (static_cast<double>(rows) - 1); }
  double guess() const { return guess_; }

  // The best draft of `shortest` tokens or more, if each is right with that chance and costs
  // `token_cost` to find, and each of the pass's `replies` drafts alike.
  Choice choose(std::span<const double> chances, size_t shortest, size_t replies,
                double token_cost) const;

  void note_pass(size_t rows, double seconds);
  // A pass of the draft model, beside passes that would have `replies` rows without drafts.
  void note_guess(size_t replies, double seconds);

 private:
  double row_;
  double guess_;
  size_t last_rows_ = 0;
  double unit_seconds_ = 0;  // of a one-row pass, to go by the last pass
};

}  // namespace lathe
