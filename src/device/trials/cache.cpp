#include <bit>
#include <cmath>
#include <numeric>

#include "device/recurrence.h"
#include "device/sparse_attention.h"
#include "device/trials/rig.h"

namespace lathe {
namespace {

// A cache for one sequence, whose pages lie in reverse order.
struct TrialCache {
  TrialCache(Rig& rig, const CacheLayout& layout, size_t positions, size_t loops = 1)
      : rows(positions) {
    std::vector<PageId> pages(divide_up(positions, kPagePositions));
    std::iota(pages.rbegin(), pages.rend(), 0);
    std::vector counts(layout.groups(), pages.size());
    counts.push_back(3);
    cache = rig.device.new_cache(layout, loops, counts, /*will_fill=*/false);
    sequence = {std::vector(layout.groups(), pages), {loops}};
    cache->bind({&sequence, 1});
    for (uint32_t position = 0; position < positions; ++position)
      rows[position].position = position;
  }

  Places all() const { return {*cache, rows}; }
  Places last(size_t count) const { return {*cache, std::span(rows).last(count)}; }

  // Two passes over `kWalked` positions. The first leaves two snapshots and three drafts, of which
  // the second replays two.
  static constexpr size_t kWalked = 14;
  template <class Pass>
  void walk(const Pass& pass) {
    sequence.state = {kNoPage, 0, {{2, 2}, {5, 0}}};
    cache->bind({&sequence, 1});
    pass(Places{*cache, std::span(rows).first(8)});
    sequence.state = {0, 2, {{9, 1}}};
    cache->bind({&sequence, 1});
    pass(last(kWalked - 7));
  }

  std::unique_ptr<KvCache> cache;
  PassSequence sequence;
  std::vector<Row> rows;
};

CacheType some_cache_type(Rig& rig, CacheType first) {
  return rig.among<CacheType>({first, CacheType::kF16, CacheType::kQ8_0});
}

CachedHeads some_heads(Rig& rig, CacheLayout& layout) {
  const size_t kv_heads = rig.among({2, 1, 3});
  const AttentionShape shape{kv_heads * rig.among({2, 1, 5, 20}), kv_heads,
                             rig.among({34, 64, 160})};
  const auto add = [&](CacheType type) {
    return layout.add(StreamShape{kv_heads * cached_bytes(type, shape.head_size), 0, type});
  };
  return {shape, add(some_cache_type(rig, CacheType::kF16)),
          add(some_cache_type(rig, CacheType::kQ8_0))};
}

// The second loop repeats what the first has stored.
void try_attention(Rig& rig) {
  CacheLayout layout;
  const CachedHeads cached = some_heads(rig, layout);
  TrialCache own(rig, layout, rig.among({131, 20, 700}), 2);
  const Rows keys = rig.rows(own.rows.size(), cached.shape.kv_width());
  rig.device.store_heads(cached, own.all(), keys, rig.rows(keys.count, keys.width));
  for (Row& row : own.rows) row.loop = 1;
  rig.device.repeat_last_loop(cached, own.all());
  const Softmax softmax{0.4F, rig.among({0, 1, 70}),
                        rig.flag() ? rig.rows(1, cached.shape.heads) : Rows()};
  for (const size_t count : {size_t{1}, rig.among({5, 20})}) {
    const Rows queries = rig.rows(count, cached.shape.query_width());
    rig.device.attend(cached, own.last(count), softmax, queries, queries);
    rig.keep(queries);
  }
  Softmax biased = softmax;
  biased.sinks = rig.rows(3, cached.shape.heads);
  biased.biases = rig.rows(3, cached.shape.heads * rig.among({9, 1, 300}));
  const Rows near = rig.rows(3, cached.shape.query_width());
  rig.device.attend(cached, own.last(3), biased, near, near);
  rig.keep(near);
  // Only the first of these rows is causal, and the others see as far as the last position.
  const Places early{*own.cache, std::span(own.rows).subspan(own.rows.size() - 9, 3)};
  const uint32_t last = own.rows.back().position;
  const std::vector<uint32_t> last_seen{early.rows[0].position, last, last};
  Softmax both_ways = softmax;
  both_ways.last_seen = last_seen;
  const Rows queries = rig.rows(last_seen.size(), cached.shape.query_width());
  rig.device.attend(cached, early, both_ways, queries, queries);
  rig.keep(queries);
}

// Whole numbers make every score exact, and many of them equal.
Rows whole_numbers(Rig& rig, size_t count, size_t width) {
  std::vector<float> values = rig.values(count * width);
  for (float& value : values) value = std::round(2 * value);
  return rig.holding(values, width);
}

// Of the cache's last rows, some of which may see every position.
Picks pick_some(Rig& rig, const TrialCache& own, const GroupedStream& keys, size_t count) {
  const size_t heads = rig.among({2, 1, 20});
  const size_t groups = own.rows.size() / keys.group;
  const Rows picks = rig.rows(count, groups > 1000 ? 300 : groups - rig.among({2, 9}));
  std::vector<Row> starts;
  for (size_t i = 0; i < own.rows.size(); i += keys.group) starts.push_back(own.rows[i]);
  rig.device.clear(picks);
  rig.device.sparse().store(keys, {*own.cache, starts}, whole_numbers(rig, starts.size(), 32));
  const Rows queries = whole_numbers(rig, count, heads * 32);
  rig.device.sparse().pick(keys, own.last(count), heads, queries,
                           rig.flag() ? whole_numbers(rig, count, heads) : Rows(), picks);
  return {picks, keys.group};
}

GroupedStream some_index(Rig& rig, CacheLayout& layout) {
  const size_t group = rig.among({1, 4});
  return {layout.add(StreamShape{cached_bytes(CacheType::kF16, 32) / group}), group};
}

void try_index(Rig& rig) {
  CacheLayout layout;
  const GroupedStream keys = some_index(rig, layout);
  const TrialCache own(rig, layout, rig.among({140, 1000, 10'000}));
  std::vector<float> picks = rig.device.download(pick_some(rig, own, keys, 4).rows);
  for (float& pick : picks) pick = std::bit_cast<uint32_t>(pick);
  rig.keep(picks);
}

void try_latent_attention(Rig& rig) {
  const size_t rank = rig.among({32, 50, 256});
  const LatentShape shape{rig.among({5, 2, 20}), rank + rig.among({16, 0}), rank};
  const CacheType type = some_cache_type(rig, CacheType::kQ8_0);
  CacheLayout layout;
  const Stream stream = layout.add(StreamShape{cached_bytes(type, shape.width), 0, type});
  const GroupedStream keys = some_index(rig, layout);
  const TrialCache own(rig, layout, rig.among({140, 303}));
  rig.device.sparse().store({stream}, own.all(), rig.rows(own.rows.size(), shape.width));
  const Picks picks = rig.flag() ? pick_some(rig, own, keys, 4) : Picks();
  const Rows queries = rig.rows(4, shape.heads * shape.width);
  rig.device.sparse().attend_latent(stream, shape, own.last(4), 0.3F, picks, queries);
  rig.keep(queries);
}

void try_summarised_attention(Rig& rig) {
  const size_t heads = rig.among({3, 20});
  const size_t size = rig.among({32, 50, 160});
  const CacheType type = some_cache_type(rig, CacheType::kQ8_0);
  const size_t bytes = cached_bytes(type, size);
  const size_t window = rig.among({9, 128, 300});
  CacheLayout layout({0, window});
  const Stream recent = layout.add(StreamShape{bytes, window, type});
  const GroupedStream keys{layout.add(StreamShape{cached_bytes(CacheType::kF16, 32) / 4}), 4};
  Summaries summaries{{}, rig.among({4, 128, 0})};
  summaries.stream = layout.add(StreamShape{divide_up(bytes, 4), 0, type});
  const TrialCache own(rig, layout, rig.among({130, 1290}));
  SparseAttention& sparse = rig.device.sparse();
  sparse.store({recent}, own.all(), rig.rows(own.rows.size(), size));
  if (summaries.ratio != 0) {
    std::vector<Row> ends;
    for (size_t end = summaries.ratio; end <= own.rows.size(); end += summaries.ratio)
      ends.push_back(own.rows[end - 1]);
    sparse.store(summaries.stored(), {*own.cache, ends}, rig.rows(ends.size(), size));
  }
  if (summaries.ratio == keys.group && rig.flag())
    summaries.picks = pick_some(rig, own, keys, 4).rows;
  const Rows queries = rig.rows(4, heads * size);
  sparse.attend_summarised(recent, summaries, heads, own.last(4),
                           {0.3F, window, rig.rows(1, heads)}, queries);
  rig.keep(queries);
}

void try_picked_attention(Rig& rig) {
  CacheLayout layout;
  const CachedHeads cached = some_heads(rig, layout);
  const GroupedStream index = some_index(rig, layout);
  const TrialCache own(rig, layout, rig.among({42, 303}));
  const Rows keys = rig.rows(own.rows.size(), cached.shape.kv_width());
  rig.device.sparse().store_heads(cached, own.all(), keys, rig.rows(keys.count, keys.width));
  const Picks picks = pick_some(rig, own, index, 3);
  const Rows queries = rig.rows(3, cached.shape.query_width());
  rig.device.sparse().attend(cached, own.last(3), 0.3F, picks, queries);
  rig.keep(queries);
}

// The second page is copied to the first, and the third goes to the second through the host.
void try_pages(Rig& rig) {
  const size_t width = rig.among({3, 200});
  CacheLayout layout;
  const Stream stream = layout.add(StreamShape{width * sizeof(float)});
  const TrialCache own(rig, layout, 3 * kPagePositions);
  const Rows rows = rig.rows(own.rows.size(), width);
  rig.device.store_floats(stream, own.all(), rows);
  own.cache->copy({0, 1, 0});
  own.cache->write({{1}}, own.cache->read({{2}}));
  rig.device.load_floats(stream, own.all(), rows);
  rig.keep(rows);
}

void try_convolution(Rig& rig, bool applies_silu) {
  const ConvolutionShape shape{rig.among({40, 1300}), rig.among({4, 2}), rig.among({1, 3}),
                               applies_silu};
  CacheLayout layout;
  const State state = layout.add(shape.state());
  const Rows weights = rig.packed(shape.taps, shape.channels);
  TrialCache(rig, layout, TrialCache::kWalked).walk([&](const Places& places) {
    const Rows out = rig.rows(places.rows.size(), shape.channels);
    const Rows own_taps = shape.applies_silu ? Rows() : rig.rows(out.count, 5 * shape.taps);
    rig.device.recurrence().convolve(shape, weights, state, places, rig.rows(out.count, out.width),
                                     out, own_taps);
    rig.keep(out);
  });
}

void try_convolutions(Rig& rig) {
  for (const bool applies_silu : {true, false}) try_convolution(rig, applies_silu);
}

void try_delta_rule(Rig& rig) {
  using Shape = DeltaShape;
  const size_t key_heads = rig.among({1, 2});
  const Shape shape{key_heads,
                    key_heads * rig.among({2, 1}),
                    rig.among({40, 128, 130}),
                    rig.among({6, 32, 37}),
                    rig.flag() ? Shape::Sharing::kCyclic : Shape::Sharing::kNeighbours,
                    rig.flag() ? std::nullopt : std::optional(-5.0F),
                    rig.flag(),
                    rig.flag() ? Shape::Gate::kSilu : Shape::Gate::kSigmoid};
  CacheLayout layout;
  const State state = layout.add(shape.state());
  std::vector<float> rates = rig.values(shape.value_heads);
  for (float& rate : rates) rate = -std::abs(rate);
  const DeltaRule rule{shape, rig.holding(rates, rates.size()), rig.packed(1, shape.decays()),
                       rig.norm(shape.value_size)};
  TrialCache(rig, layout, TrialCache::kWalked).walk([&](const Places& places) {
    const Rows gates = rig.rows(places.rows.size(), shape.value_width());
    rig.device.recurrence().apply_delta_rule(rule, state, places,
                                             rig.rows(gates.count, shape.input_width()), gates);
    rig.keep(gates);
  });
}

void try_pooling(Rig& rig) {
  const size_t group = rig.among({4, 2});
  const size_t width = rig.among({20, 200});
  const size_t series = rig.among({2, 1, 0});  // of logits
  const Rows biases = series > 0 ? rig.packed(group, series * width) : Rows();
  const size_t input = series == 0 ? width : 2 * biases.width;
  CacheLayout layout;
  const State state =
      layout.add(StateShape{(std::max<size_t>(series, 1) * group - 1) * input, input});
  TrialCache(rig, layout, TrialCache::kWalked).walk([&](const Places& places) {
    const size_t ends = (places.rows.back().position + 1) / group - places.rows[0].position / group;
    const Rows out = rig.rows(ends, width);
    rig.device.sparse().pool(state, places, group, rig.rows(places.rows.size(), input), biases,
                             out);
    rig.keep(out);
  });
}

}  // namespace

void add_cache_trials(std::vector<Trial>& trials) {
  trials.insert(trials.end(), {{"attention", false, try_attention},
                               {"the index", true, try_index},
                               {"latent attention", false, try_latent_attention},
                               {"picked attention", false, try_picked_attention},
                               {"summarised attention", false, try_summarised_attention},
                               {"pages", true, try_pages},
                               {"convolutions", false, try_convolutions},
                               {"the delta rule", false, try_delta_rule},
                               {"pooled keys", false, try_pooling}});
}

}  // namespace lathe
