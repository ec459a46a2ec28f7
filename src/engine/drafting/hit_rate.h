#pragma once

namespace lathe {

// The chance that a guess is right: a prior, outweighed by about the last 64 guesses.
class HitRate {
 public:
  explicit HitRate(double prior) : prior_(prior) {}

  double chance() const { return (hits_ + kPriorGuesses * prior_) / (guesses_ + kPriorGuesses); }

  void note(bool hit) {
    fade(1.0 / 64);
    guesses_ += 1;
    hits_ += hit ? 1 : 0;
  }
  // Forgets that share of what it has seen.
  void fade(double share) {
    guesses_ *= 1 - share;
    hits_ *= 1 - share;
  }

 private:
  static constexpr double kPriorGuesses = 4;

  double prior_;
  double guesses_ = 0;
  double hits_ = 0;
};

}  // namespace lathe
