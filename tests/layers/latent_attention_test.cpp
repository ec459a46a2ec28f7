#include "layers/latent_attention.h"

#include <numeric>

#include "base/half.h"
#include "layers/index.h"
#include "layers/largest.h"
#include "support/each_isa.h"
#include "support/random_weights.h"

namespace lathe::test {
namespace {

constexpr size_t kLatentPositions = 900;

// One sequence's random rows, which f16 holds exactly, and its last few positions' places.
class Latent : public EachIsa {
 protected:
  template <class Stream>
  void fill(const CacheLayout& layout, const Stream& stream, size_t width) {
    width_ = width;
    rows_ = random_floats(kLatentPositions * width, random_);
    for (float& value : rows_) value = half_to_float(float_to_half(value));
    Pass pass;
    pass.sequences.push_back({std::vector<PageId>(kLatentPositions / kPagePositions + 1), {}});
    std::iota(pass.sequences[0].pages.rbegin(), pass.sequences[0].pages.rend(), 0);
    for (uint32_t position = 0; position < kLatentPositions; ++position)
      pass.rows.push_back({0, position});
    places_ = cache_.emplace(layout, 1, pass.sequences[0].pages.size()).begin(pass);
    for (const Place& place : places_) stream.store(table(), place, row(place.position));
  }

  const float* row(size_t position) const { return &rows_[position * width_]; }
  double dot(const float* query, size_t position) const {
    return std::inner_product(query, query + width_, row(position), 0.0);
  }
  std::vector<double> plain_attention(const float* query, const Picks& seen, double scale) const {
    std::vector<double> mixed(width_);
    double total = 0;
    for (const uint32_t position : seen) total += std::exp(dot(query, position) * scale);
    for (const uint32_t position : seen) {
      const double weight = std::exp(dot(query, position) * scale) / total;
      for (size_t i = 0; i < width_; ++i) mixed[i] += weight * row(position)[i];
    }
    return mixed;
  }

  std::mt19937 random_{1};
  std::vector<Place> places_;

 private:
  size_t width_ = 0;
  std::vector<float> rows_;
  std::optional<PagedCache> cache_;
};
LATHE_ON_EACH_ISA(Latent);

TEST_P(Latent, AttentionEqualsThePlainSoftmaxOverAllOrPickedPositions) {
  Compute compute(table(), 3);
  constexpr LatentAttention::Shape kShape{.heads = 37, .width = 58, .rank = 42, .scale = 0.3F};
  for (const auto& [type, tolerance] :
       {std::pair{CacheType::kF16, 1e-4}, {CacheType::kQ8_0, 5e-2}}) {
    CacheLayout layout;
    const LatentAttention attention(layout, kShape, type);
    fill(layout, attention, kShape.width);
    const std::vector places{places_[0], places_[256], places_[899]};
    const std::vector<Picks> picks{{}, {}, indices_of_largest(random_floats(900, random_), 300)};
    const std::vector<float> queries = random_floats(3 * kShape.heads * kShape.width, random_);
    std::vector<float> results = queries;
    attention.attend(compute, places, picks, {results.data(), 3, kShape.heads * kShape.width});

    for (size_t head = 0; head < 3 * kShape.heads; ++head) {
      Picks all(places[head / kShape.heads].position + 1);
      std::iota(all.begin(), all.end(), 0);
      const std::vector<double> expected = plain_attention(
          &queries[head * kShape.width], head / kShape.heads == 2 ? picks[2] : all, kShape.scale);
      for (size_t i = 0; i < kShape.rank; ++i)
        ASSERT_NEAR(results[head * kShape.width + i], expected[i], tolerance) << head;
    }
  }
}

TEST_P(Latent, TheIndexPicksThePositionsThatScoreHighest) {
  Compute compute(table(), 3);
  constexpr IndexShape kShape{.heads = 35, .width = 24, .picks = 50};
  CacheLayout layout;
  const AttentionIndex index(layout, kShape);
  fill(layout, index, kShape.width);
  const std::vector places{places_[49], places_[50], places_[899]};
  std::vector<float> queries = random_floats(3 * kShape.heads * kShape.width, random_);
  std::vector<float> weights = random_floats(3 * kShape.heads, random_);
  const std::vector<Picks> picks =
      index.pick(compute, places, {queries.data(), 3, kShape.heads * kShape.width},
                 {weights.data(), 3, kShape.heads});

  EXPECT_TRUE(picks[0].empty());
  for (size_t i = 1; i < 3; ++i) {
    std::vector<float> scores(places[i].position + 1);
    for (size_t position = 0; position < scores.size(); ++position) {
      for (size_t head = i * kShape.heads; head < (i + 1) * kShape.heads; ++head) {
        scores[position] +=
            weights[head] * std::max(0.0, dot(&queries[head * kShape.width], position));
      }
    }
    EXPECT_EQ(picks[i], indices_of_largest(scores, kShape.picks));
  }
}

TEST(Largest, AreThoseThatAStableSortPutsFirst) {
  std::mt19937 random(2);
  for (size_t round = 0; round < 200; ++round) {
    std::vector<float> values(1 + random() % 300);
    for (float& value : values) value = (random() % 9 - 4.0F) * (random() % 2 == 0 ? 0.5F : -0.5F);
    const size_t count = 1 + random() % 40;
    std::vector<uint32_t> expected(values.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::stable_sort(expected.begin(), expected.end(),
                     [&](uint32_t a, uint32_t b) { return values[a] > values[b]; });
    expected.resize(std::min(count, values.size()));
    std::sort(expected.begin(), expected.end());
    ASSERT_EQ(indices_of_largest(values, count), expected);
  }
}

}  // namespace
}  // namespace lathe::test
