#include "tools/evaluate/ceiling.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <map>
#include <vector>

#include "base/machine.h"
#include "engine/timing.h"

namespace lathe {
namespace {

constexpr size_t kReadBlock = size_t{16} << 10;
constexpr size_t kMostReadBytes = size_t{1} << 30;

template <class Body>
double seconds_taken(const Body& body) {
  const Instant start = instant_now();
  body();
  return seconds_since(start);
}

// Which of these is fastest depends on the CPU, and on how many of its cores are reading.
std::vector<kernels::ReadPattern> read_patterns() {
  std::vector<kernels::ReadPattern> patterns;
  for (const size_t streams : {1, 2, 4}) {
    patterns.push_back({.streams = streams});
    patterns.push_back({.streams = streams, .first_level = 8192 / streams});
    patterns.push_back({.streams = streams, .second_level = 16384 / streams});
    patterns.push_back({.streams = streams, .first_level = 2048, .second_level = 32768 / streams});
    patterns.push_back({.streams = streams, .passing = 8192 / streams});
  }
  return patterns;
}

}  // namespace

Ceilings CeilingGauge::measure(size_t working_bytes) {
  constexpr uint32_t kFourOnes = 0x01010101;
  constexpr uint32_t kFloatOne = 0x3F800000;
  const kernels::Peaks& peaks = compute_.kernels.peaks;
  return {read_rate(working_bytes), arithmetic_rate(peaks.int8, kFourOnes),
          arithmetic_rate(peaks.floats, kFloatOne)};
}

// A trial takes a few milliseconds: long beside waking a thread, and short enough for some trials
// to go undisturbed.
double CeilingGauge::arithmetic_rate(const kernels::Peaks::Arithmetic& arithmetic,
                                     uint32_t operand) {
  constexpr size_t kTrials = 12;
  constexpr size_t kRounds = 1024;
  alignas(64) std::array<uint32_t, kernels::kPeakOperandBytes / sizeof(uint32_t)> operands{};
  operands.fill(operand);
  const size_t items = 128 * compute_.pool.threads();
  const auto trial = [&] {
    compute_.pool.for_each(items, [&](size_t /*item*/, size_t /*thread*/) {
      arithmetic.run(reinterpret_cast<const std::byte*>(operands.data()), kRounds);
    });
  };
  double least = seconds_taken(trial);
  for (size_t i = 1; i < kTrials; ++i) least = std::min(least, seconds_taken(trial));
  return static_cast<double>(items * kRounds * arithmetic.multiply_adds_per_round) / least;
}

// Like weights, it is in huge pages, near the threads that read it, and nowhere the same twice.
void CeilingGauge::reserve(size_t blocks) {
  if (memory_.size() >= blocks * kReadBlock) return;
  memory_ = {};
  memory_ = LazyMemory(blocks * kReadBlock, LazyMemory::Size::kHuge);
  compute_.pool.place({memory_.data(), memory_.size()}, blocks);
  compute_.pool.for_each(blocks, [&](size_t block, size_t /*thread*/) {
    constexpr size_t kSmallestPage = 4096;
    for (size_t at = block * kReadBlock; at < (block + 1) * kReadBlock; at += kSmallestPage) {
      std::memcpy(memory_.data() + at, &at, sizeof at);
    }
  });
}

double CeilingGauge::read_rate(size_t working_bytes) {
  constexpr size_t kFinalists = 3;
  constexpr size_t kRematches = 3;
  const size_t room = std::max(memory_.size(), machine::available_memory() / 4);
  const size_t blocks =
      std::max<size_t>(std::min({working_bytes, kMostReadBytes, room}) / kReadBlock, 1);
  reserve(blocks);
  const auto trial = [&](const kernels::ReadPattern& pattern) {
    return seconds_taken([&] {
      compute_.pool.for_ranges(blocks, [&](size_t begin, size_t end, size_t /*thread*/) {
        compute_.kernels.peaks.read(memory_.data() + begin * kReadBlock, (end - begin) * kReadBlock,
                                    pattern);
      });
    });
  };
  std::multimap<double, kernels::ReadPattern> by_time;
  for (const kernels::ReadPattern& pattern : read_patterns()) {
    by_time.emplace(trial(pattern), pattern);
  }
  double least = by_time.begin()->first;
  for (size_t i = 0; i < kFinalists * kRematches; ++i) {
    least = std::min(least, trial(std::next(by_time.begin(), i % kFinalists)->second));
  }
  return static_cast<double>(blocks * kReadBlock) / least;
}

}  // namespace lathe
