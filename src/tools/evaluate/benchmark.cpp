#include "tools/evaluate/benchmark.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "engine/run/feeder.h"
#include "engine/timing.h"

namespace lathe {
namespace {

class RandomText {
 public:
  explicit RandomText(size_t vocabulary) : ids_(0, static_cast<Token>(vocabulary - 1)) {}

  std::vector<Token> next(size_t count) {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = ids_(random_);
    return tokens;
  }

 private:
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
void fill_cache_at_random(Runner& runner, Feeder& feeder, std::span<const Token> tokens) {
  std::mt19937_64 random;
  std::vector<uint64_t> page(runner.page_bytes(runner.plan().depths.usual().loops) /
                             sizeof(uint64_t));
  feeder.pretend(tokens, [&] {
    for (uint64_t& halves : page) halves = (random() & 0x83FF83FF83FF83FF) | 0x3800380038003800;
    return std::as_bytes(std::span(page));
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
  RandomText text(runner.dimensions().vocabulary);
  Feeder feeder(runner, test.likeliest);
  if (test.random_cache && test.depth > 0) {
    fill_cache_at_random(runner, feeder, text.next(test.depth));
  } else {
    feeder.feed(text.next(test.depth), 1);
  }
  feeder.keep(test.depth);
  feeder.feed(text.next(std::clamp<size_t>(test.prompt, 1, runner.plan().batch_size)), 1);

  SpeedResult result{test, {}, {}, {}};
  Profile profile(runner.threads(), test.by_operation);
  const Attachment attachment(runner.cpu().compute, profile);
  for (size_t repetition = 0; repetition < repetitions; ++repetition) {
    feeder.keep(test.depth);
    const Instant start = instant_now();
    feeder.feed(text.next(test.prompt), 1);
    for (size_t done = 0; done < test.generated; done += test.rows) {
      const size_t rows = std::min(test.rows, test.generated - done);
      feeder.feed(text.next(rows), rows);
    }
    result.rates.push_back((test.prompt + test.generated) / seconds_since(start));
  }
  result.operations = profile.finish();
  return result;
}

std::vector<size_t> scaling_threads(size_t cores) {
  std::vector<size_t> counts;
  for (size_t count = 1; count < cores; count *= 2) counts.push_back(count);
  counts.push_back(cores);
  return counts;
}

size_t working_bytes(const Plan& plan, const SpeedResult& result) {
  const size_t passes = divide_up(result.test.generated, result.test.rows);
  const size_t steps = result.rates.size() * std::max<size_t>(passes, 1);
  // A looped model reads the same weights several times in a step.
  const size_t held = plan.weights.total_bytes + plan.cache_bytes(result.test.positions());
  return std::min(static_cast<size_t>(result.total().work.bytes) / steps, held);
}

}  // namespace lathe
