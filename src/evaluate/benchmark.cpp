#include "evaluate/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "engine/feed.h"

namespace lathe {
namespace {

class RandomSequence {
 public:
  RandomSequence(Runner& runner, uint8_t likeliest)
      : runner_(runner),
        likeliest_(likeliest),
        ids_(0, static_cast<Token>(runner.dimensions().vocabulary - 1)) {}

  // Computes `count` positions and reads out the last.
  void extend(size_t first, size_t count) {
    if (count == 0) return;
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = ids_(random_);
    feed(runner_, tokens, first, 1, {}, likeliest_);
  }

 private:
  Runner& runner_;
  uint8_t likeliest_;
  std::mt19937 random_;
  std::uniform_int_distribution<Token> ids_;
};

struct Attachment {
  Attachment(Compute& to, Profile& profile) : compute(to) { compute.profile = &profile; }
  ~Attachment() { compute.profile = nullptr; }

  Compute& compute;
};

// Every two bytes are an f16 of either sign from 0.5 to 1, which is finite in any other reading
// too.
void fill_cache_at_random(Runner& runner, size_t positions) {
  const size_t loops = runner.plan().depths.usual().loops;
  runner.compute().pool.for_each(
      divide_up(positions, kPagePositions), [&](size_t page, size_t /*thread*/) {
        std::mt19937_64 random(page);
        const std::span<std::byte> contents = runner.cache().contents(page, loops);
        for (size_t offset = 0; offset < contents.size(); offset += sizeof(uint64_t)) {
          const uint64_t halves = (random() & 0x83FF83FF83FF83FF) | 0x3800380038003800;
          std::memcpy(&contents[offset], &halves, sizeof halves);
        }
      });
}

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

Operation SpeedResult::total() const {
  Operation sum{"total"};
  for (const Operation& operation : operations) {
    sum.seconds += operation.seconds;
    sum.parallel_loops += operation.parallel_loops;
    sum.work += operation.work;
  }
  return sum;
}

SpeedResult measure_speed(Runner& runner, const SpeedTest& test, size_t repetitions) {
  RandomSequence sequence(runner, test.likeliest);
  if (test.random_cache) {
    fill_cache_at_random(runner, test.depth);
  } else {
    sequence.extend(0, test.depth);
  }
  sequence.extend(test.depth, std::clamp<size_t>(test.prompt, 1, runner.plan().batch_size));

  SpeedResult result{test, {}, {}, {}};
  Profile profile(runner.compute().pool, test.by_operation);
  const Attachment attachment(runner.compute(), profile);
  for (size_t repetition = 0; repetition < repetitions; ++repetition) {
    const auto start = std::chrono::steady_clock::now();
    sequence.extend(test.depth, test.prompt);
    for (size_t i = 0; i < test.generated; ++i) sequence.extend(test.depth + test.prompt + i, 1);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    result.rates.push_back((test.prompt + test.generated) / took.count());
  }
  result.operations = profile.finish();
  return result;
}

size_t working_bytes(const Plan& plan, const SpeedResult& result) {
  const size_t steps = result.rates.size() * std::max<size_t>(result.test.generated, 1);
  // A looped model reads the same weights several times in a step.
  const size_t held =
      plan.weights.total_bytes + plan.cache_bytes_per_token * result.test.positions();
  return std::min(static_cast<size_t>(result.total().work.bytes) / steps, held);
}

}  // namespace lathe
