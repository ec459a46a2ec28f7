#include "device/sparse_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <tuple>
#include <vector>

#include "base/half.h"
#include "device/cpu/largest.h"
#include "device/on_cpu.h"
#include "support/each_isa.h"
#include "support/random_weights.h"

namespace lathe::test {
namespace {

using Positions = std::vector<uint32_t>;

constexpr uint32_t kSparsePositions = 900;

// Random vectors, which f16 holds exactly.
struct ExactRows {
  ExactRows(size_t count, size_t row_width, std::mt19937& random)
      : width(row_width), values(random_floats(count * width, random)) {
    for (float& value : values) value = half_to_float(float_to_half(value));
  }

  const float* operator[](size_t row) const { return &values[row * width]; }

  size_t width;
  std::vector<float> values;
};

double plain_dot(const float* a, const float* b, size_t size) {
  return std::inner_product(a, a + size, b, 0.0);
}

// One head's keys or values within the rows.
struct PlainHead {
  const ExactRows& rows;
  size_t offset;
  size_t size;
};

std::vector<double> plain_softmax_mix(const float* query, const PlainHead& keys,
                                      const PlainHead& values, const Positions& seen,
                                      double scale) {
  std::vector<double> mixed(values.size);
  double total = 0;
  for (const uint32_t position : seen) {
    const double weight =
        std::exp(plain_dot(query, keys.rows[position] + keys.offset, keys.size) * scale);
    total += weight;
    for (size_t i = 0; i < values.size; ++i)
      mixed[i] += weight * values.rows[position][values.offset + i];
  }
  for (double& value : mixed) value /= total;
  return mixed;
}

class Sparse : public EachIsa {
 protected:
  static constexpr float kScale = 0.3F;
  static constexpr size_t kBudget = 304;

  // Rows around the first that needs picks, and later ones with every length of incomplete group.
  struct Asked {
    std::vector<Row> rows;
    Picks picks;
    std::vector<Positions> seen;
  };

  Asked ask(OnCpu& cpu, size_t group) {
    Asked asked;
    const size_t width = kBudget / group;
    std::vector<float> picks;
    for (const size_t position : {size_t{0}, size_t{256}, kBudget + group - 2, kBudget + group - 1,
                                  size_t{640}, size_t{897}, size_t{898}, size_t{899}}) {
      asked.rows.push_back({0, static_cast<uint32_t>(position)});
      const size_t complete = (position + 1) / group;
      const Positions groups = indices_of_largest(random_floats(complete, random), width);
      picks.resize(picks.size() + width);
      if (complete > width)
        std::memcpy(&picks[picks.size() - width], groups.data(), width * sizeof(uint32_t));
      Positions& seen = asked.seen.emplace_back();
      for (uint32_t earlier = 0; earlier <= position; ++earlier) {
        if (earlier / group == complete ||
            std::binary_search(groups.begin(), groups.end(), earlier / group))
          seen.push_back(earlier);
      }
    }
    asked.picks = {cpu.rows_of(picks, width), group};
    return asked;
  }

  static constexpr std::array kTolerances{std::pair{CacheType::kF16, 1e-4},
                                          std::pair{CacheType::kQ8_0, 5e-2}};

  std::mt19937 random{1};
};
LATHE_ON_EACH_ISA(Sparse);

TEST_P(Sparse, LatentAttentionEqualsThePlainSoftmaxOverWhatEachRowSees) {
  OnCpu cpu(table(), 3);
  constexpr LatentShape kShape{.heads = 37, .width = 58, .rank = 42};
  for (const auto& [type, tolerance] : kTolerances) {
    const ExactRows latents(kSparsePositions, kShape.width, random);
    CacheLayout layout;
    const Stream stream = layout.add({cached_bytes(type, kShape.width), 0, type});
    cpu.open_cache(layout, kSparsePositions);
    cpu.device->sparse().store({stream}, {*cpu.cache, cpu.pass.rows},
                               cpu.rows_of(latents.values, kShape.width));
    const Asked asked = ask(cpu, type == CacheType::kF16 ? 1 : 4);
    const ExactRows queries(asked.rows.size() * kShape.heads, kShape.width, random);
    const Rows rows = cpu.rows_of(queries.values, kShape.heads * kShape.width);
    cpu.device->sparse().attend_latent(stream, kShape, {*cpu.cache, asked.rows}, kScale,
                                       asked.picks, rows);
    const std::vector<float> results = cpu.device->download(rows);

    for (size_t head = 0; head < asked.rows.size() * kShape.heads; ++head) {
      const std::vector<double> expected =
          plain_softmax_mix(queries[head], {latents, 0, kShape.width}, {latents, 0, kShape.rank},
                            asked.seen[head / kShape.heads], kScale);
      for (size_t i = 0; i < kShape.rank; ++i)
        ASSERT_NEAR(results[head * kShape.width + i], expected[i], tolerance) << head;
    }
  }
}

TEST_P(Sparse, GroupedAttentionEqualsThePlainSoftmaxOverWhatEachRowSees) {
  OnCpu cpu(table(), 3);
  for (const auto& [type, tolerance] : kTolerances) {
    const bool is_f16 = type == CacheType::kF16;
    const AttentionShape shape = is_f16 ? AttentionShape{26, 2, 42} : AttentionShape{6, 3, 64};
    const size_t size = shape.head_size;
    const ExactRows keys(kSparsePositions, shape.kv_width(), random);
    const ExactRows values(kSparsePositions, shape.kv_width(), random);
    CacheLayout layout;
    const StreamShape stream{shape.kv_heads * cached_bytes(type, size), 0, type};
    const CachedHeads cached{shape, layout.add(stream), layout.add(stream)};
    cpu.open_cache(layout, kSparsePositions);
    cpu.device->sparse().store_heads(cached, {*cpu.cache, cpu.pass.rows},
                                     cpu.rows_of(keys.values, shape.kv_width()),
                                     cpu.rows_of(values.values, shape.kv_width()));
    const Asked asked = ask(cpu, is_f16 ? 4 : 16);
    const ExactRows queries(asked.rows.size() * shape.heads, size, random);
    const Rows rows = cpu.rows_of(queries.values, shape.query_width());
    cpu.device->sparse().attend(cached, {*cpu.cache, asked.rows}, kScale, asked.picks, rows);
    const std::vector<float> results = cpu.device->download(rows);

    for (size_t head = 0; head < asked.rows.size() * shape.heads; ++head) {
      const size_t offset = head % shape.heads / (shape.heads / shape.kv_heads) * size;
      const std::vector<double> expected =
          plain_softmax_mix(queries[head], {keys, offset, size}, {values, offset, size},
                            asked.seen[head / shape.heads], kScale);
      for (size_t i = 0; i < size; ++i)
        ASSERT_NEAR(results[head * size + i], expected[i], tolerance) << head;
    }
  }
}

TEST_P(Sparse, TheIndexPicksTheCompleteGroupsThatScoreHighest) {
  OnCpu cpu(table(), 3);
  constexpr size_t kHeads = 35;
  constexpr size_t kWidth = 24;
  constexpr uint32_t kPicks = 50;
  for (const auto& [group, is_weighted] :
       {std::pair{1U, true}, {1U, false}, {4U, true}, {8U, false}}) {
    const ExactRows keys(kSparsePositions / group, kWidth, random);
    CacheLayout layout;
    const GroupedStream stream{
        layout.add(StreamShape{cached_bytes(CacheType::kF16, kWidth) / group}), group};
    cpu.open_cache(layout, kSparsePositions);
    std::vector<Row> starts;
    for (uint32_t i = 0; i < kSparsePositions / group; ++i) starts.push_back({0, i * group});
    cpu.device->sparse().store(stream, {*cpu.cache, starts}, cpu.rows_of(keys.values, kWidth));
    const uint32_t first_picking = (kPicks + 1) * group - 1;
    const std::vector<Row> places{{0, first_picking - 1}, {0, first_picking}, {0, 898}};
    const ExactRows queries(3 * kHeads, kWidth, random);
    const std::vector<float> weights =
        is_weighted ? random_floats(3 * kHeads, random) : std::vector<float>(3 * kHeads, 1);
    const Rows picks = cpu.rows_of(std::vector<float>(3 * kPicks), kPicks);
    cpu.device->sparse().pick(stream, {*cpu.cache, places}, kHeads,
                              cpu.rows_of(queries.values, kHeads * kWidth),
                              is_weighted ? cpu.rows_of(weights, kHeads) : Rows(), picks);

    for (size_t row = 0; row < 3; ++row) {
      std::vector<float> scores((places[row].position + 1) / group);
      for (size_t i = 0; i < scores.size() * kHeads; ++i) {
        const size_t head = row * kHeads + i % kHeads;
        scores[i / kHeads] +=
            weights[head] * std::max(0.0, plain_dot(queries[head], keys[i / kHeads], kWidth));
      }
      Positions picked(kPicks);
      std::memcpy(picked.data(), cpu.device->download(picks.slice(row, 1)).data(),
                  kPicks * sizeof(uint32_t));
      EXPECT_EQ(picked, row == 0 ? Positions(kPicks) : indices_of_largest(scores, kPicks));
    }
  }
}

// Takes one sequence through passes of random lengths, each of which may end with drafts.
class PooledKeys : public testing::TestWithParam<std::tuple<size_t, bool>> {
 protected:
  static constexpr size_t kWidth = 21;
  static constexpr uint32_t kPositions = 200;

  PooledKeys() {
    CacheLayout layout;
    state_ = layout.add(StateShape{(group - 1) * inputs.width, inputs.width});
    cpu_.cache = cpu_.device->new_cache(layout, 1, std::vector<size_t>{1, 2}, false);
  }

  // By group. A pass has up to `most_rows` that are certain, and as many drafts.
  std::vector<float> pool_in_passes(uint32_t most_rows) {
    std::vector<float> pooled(kPositions / group * kWidth);
    StatePath path;
    for (uint32_t done = 0; done < kPositions;) {
      const uint32_t certain = std::min<uint32_t>(1 + random() % most_rows, kPositions - done);
      const uint32_t drafts = std::min<uint32_t>(random() % 7, kPositions - done - certain);
      const uint32_t right = random() % (drafts + 1);
      std::vector<float> fed(inputs[done], inputs[done] + (certain + right) * inputs.width);
      fed.resize((certain + drafts) * inputs.width, 9);
      const PageId slot = path.from == 0 ? 1 : 0;
      path.stops = {{path.replayed + certain, slot}};
      const std::vector<float> keys = pool(path, done, fed);
      std::copy(keys.begin(), keys.end(), pooled.begin() + done / group * kWidth);
      path = {slot, right};
      done += certain + right;
    }
    return pooled;
  }

  double plain_pool(size_t first, size_t channel) const {
    double sum = 0;
    double total = 0;
    for (size_t i = 0; i < group; ++i) {
      const float* input = inputs[first + i];
      const double weight = has_logits ? std::exp(input[kWidth + channel] + biases[i][channel]) : 1;
      sum += weight * input[channel];
      total += weight;
    }
    return sum / total;
  }

  const size_t group = std::get<0>(GetParam());
  const bool has_logits = std::get<1>(GetParam());
  std::mt19937 random{3};
  const ExactRows inputs{kPositions, has_logits ? 2 * kWidth : kWidth, random};
  const ExactRows biases{has_logits ? group : 0, kWidth, random};

 private:
  std::vector<float> pool(const StatePath& path, uint32_t first, std::span<const float> fed) {
    std::vector<Row> rows(fed.size() / inputs.width);
    for (uint32_t i = 0; i < rows.size(); ++i) rows[i].position = first + i;
    const std::vector<PassSequence> sequences{{{{0}}, {}, path}};
    cpu_.cache->bind(sequences);
    const size_t ended = (first + rows.size()) / group - first / group;
    Rows out = cpu_.rows_of(std::vector<float>(ended * kWidth), kWidth);
    out.width = kWidth;  // as working memory has it, even with no rows
    cpu_.device->sparse().pool(state_, {*cpu_.cache, rows}, group, cpu_.rows_of(fed, inputs.width),
                               cpu_.rows_of(biases.values, kWidth), out);
    return cpu_.device->download(out);
  }

  OnCpu cpu_{kernels::select("")};
  State state_;
};
INSTANTIATE_TEST_SUITE_P(, PooledKeys,
                         testing::Combine(testing::Values(2, 4, 16), testing::Bool()));

TEST_P(PooledKeys, EqualThePlainFormulaAndIgnoreCutsAndWrongDrafts) {
  const std::vector<float> pooled = pool_in_passes(10 * kPositions);
  for (size_t i = 0; i < pooled.size(); ++i)
    ASSERT_NEAR(pooled[i], plain_pool(i / kWidth * group, i % kWidth), 1e-5) << i;
  for (const uint32_t most_rows : {1, 3, 40}) EXPECT_EQ(pool_in_passes(most_rows), pooled);
}

}  // namespace
}  // namespace lathe::test
