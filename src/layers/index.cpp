#include "layers/index.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "layers/attention_work.h"
#include "layers/largest.h"

namespace lathe {

AttentionIndex::AttentionIndex(CacheLayout& layout, const IndexShape& shape)
    : shape_(shape),
      stream_{layout.add_stream(kernels::cached_bytes(CacheType::kF16, shape.width)),
              CacheType::kF16} {}

void AttentionIndex::store(const kernels::Kernels& kernels, const Place& place,
                           const float* key) const {
  kernels.cache_row(key, place.position, cached(place));
}

void AttentionIndex::score(const kernels::Kernels& kernels, const Place& place,
                           const float* queries, const float* weights, size_t first,
                           std::span<float> scores) const {
  std::fill(scores.begin(), scores.end(), 0);
  for (size_t head = 0; head < shape_.heads; head += kernels.strip_rows) {
    kernels.score_index(
        {queries + head * shape_.width, std::min(kernels.strip_rows, shape_.heads - head)},
        weights + head, cached(place), first, scores.size(), scores.data());
  }
}

std::vector<Picks> AttentionIndex::pick(Compute& compute, std::span<const Place> places,
                                        Rows queries, Rows weights) const {
  constexpr size_t kRun = 768;  // positions in a task: whole pages, and whole tiles of the kernel
  const auto seen = [&](size_t row) {
    return must_pick(places[row]) ? places[row].position + 1 : 0;
  };
  const Profile::Step step(compute.profile, "index",
                           attention_work(places, kernels::cached_bytes(stream_.type, shape_.width),
                                          shape_.heads * shape_.width, seen));
  std::vector<size_t> rows;
  size_t longest = 0;
  for (size_t row = 0; row < places.size(); ++row) {
    if (must_pick(places[row])) rows.push_back(row);
    longest = std::max(longest, places[row].position + 1);
  }
  const size_t runs = divide_up(longest, kRun);
  // All rows' scores at once would take a gigabyte at the end of a 512K context.
  const size_t batch = 4 * compute.pool.threads();

  std::vector<Picks> picks(places.size());
  for (size_t done = 0; done < rows.size(); done += batch) {
    const Rows scores =
        reserve_rows(compute.partial_results, std::min(batch, rows.size() - done), runs * kRun);
    const auto scores_of = [&](size_t i) {
      return scores.span(i).first(places[rows[done + i]].position + 1);
    };
    compute.pool.for_each(runs * scores.count, [&](size_t task, size_t /*thread*/) {
      const size_t row = rows[done + task % scores.count];
      const size_t first = task / scores.count * kRun;
      const std::span<float> all = scores_of(task % scores.count);
      if (first >= all.size()) return;
      score(compute.kernels, places[row], queries[row], weights[row], first,
            all.subspan(first, std::min(kRun, all.size() - first)));
    });
    compute.pool.for_each(scores.count, [&](size_t i, size_t /*thread*/) {
      picks[rows[done + i]] = indices_of_largest(scores_of(i), shape_.picks);
    });
  }
  return picks;
}

}  // namespace lathe
