#include "evaluate/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

#include "base/arithmetic.h"

namespace lathe {
namespace {

class RandomSequence {
 public:
  RandomSequence(Runner& runner, size_t positions)
      : runner_(runner), tokens_(0, static_cast<Token>(runner.dimensions().vocabulary - 1)) {
    std::vector<PageId>& pages =
        pass_.page_tables.emplace_back(divide_up(positions, kPagePositions));
    std::iota(pages.begin(), pages.end(), 0);
  }

  // Computes `count` positions and reads out the last.
  void feed(size_t first, size_t count) {
    for (size_t position = first; position < first + count; ++position) {
      const bool last = position + 1 == first + count;
      pass_.rows.push_back({0, static_cast<uint32_t>(position), tokens_(random_),
                            last ? Readout::kLogits : Readout::kNone});
      if (!last && pass_.rows.size() < runner_.plan().batch_size) continue;
      runner_.run(pass_);
      pass_.rows.clear();
    }
  }

 private:
  Runner& runner_;
  Pass pass_;
  std::mt19937 random_;
  std::uniform_int_distribution<Token> tokens_;
};

}  // namespace

double SpeedResult::mean() const {
  return std::accumulate(rates.begin(), rates.end(), 0.0) / rates.size();
}

double SpeedResult::deviation() const {
  if (rates.size() < 2) return 0;
  double squares = 0;
  for (const double rate : rates) squares += (rate - mean()) * (rate - mean());
  return std::sqrt(squares / (rates.size() - 1));
}

SpeedResult measure_speed(Runner& runner, const SpeedTest& test, size_t repetitions) {
  RandomSequence sequence(runner, test.positions());
  sequence.feed(0, test.depth);
  sequence.feed(test.depth, std::clamp<size_t>(test.prompt, 1, runner.plan().batch_size));

  SpeedResult result{test, {}};
  for (size_t repetition = 0; repetition < repetitions; ++repetition) {
    const auto start = std::chrono::steady_clock::now();
    sequence.feed(test.depth, test.prompt);
    for (size_t i = 0; i < test.generated; ++i) sequence.feed(test.depth + test.prompt + i, 1);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    result.rates.push_back((test.prompt + test.generated) / took.count());
  }
  return result;
}

}  // namespace lathe
