#include "device/cuda/attention.h"

#include <bit>

#include "device/cuda/cache.h"
#include "device/cuda/largest.h"

namespace lathe::cuda {
namespace {

CachedRows rows_of_stream(const Stream& stream, size_t size, size_t group = 1) {
  return {stream.offset, stream.type, static_cast<uint32_t>(size),
          static_cast<uint32_t>(std::countr_zero(group))};
}

// A tile takes further rows while they read the same pages, at the same or the next position.
std::vector<QueryTile> tiles_of(const Attention& job, const std::vector<Location>& rows,
                                std::span<const uint32_t> last_seen) {
  const auto picks = [&](const Location& row) {
    return job.picks.data != nullptr && needs_picks(row.position, job.pick_group, job.picks.width);
  };
  std::vector<QueryTile> tiles;
  for (uint32_t index = 0; index < rows.size(); ++index) {
    const Location& row = rows[index];
    const uint32_t past = row.position + 1;
    const uint32_t first = job.window == 0 ? 0 : past - std::min(past, job.window);
    const uint32_t reach = last_seen.empty() ? past : last_seen[index] + 1;
    const uint32_t end =
        picks(row) ? job.picks.width * job.pick_group + past % job.pick_group : reach;
    bool joins = index > 0 && !picks(row) && row.pages == rows[index - 1].pages &&
                 row.position - rows[index - 1].position <= 1;
    for (uint32_t done = 0; done < job.sharing; joins = false) {
      if (!joins || tiles.back().count == kManyQueries)
        tiles.push_back({index * job.sharing + done, 0, first / kSegment, 0});
      QueryTile& tile = tiles.back();
      const uint32_t taken = std::min(kManyQueries - tile.count, job.sharing - done);
      tile.count += taken;
      tile.segments = divide_up(end, kSegment) - tile.first_segment;
      done += taken;
    }
  }
  return tiles;
}

// Each row has a list of its own; see `SeenList`.
std::vector<QueryTile> summarised_tiles(const Attention& job, const std::vector<Location>& rows) {
  std::vector<QueryTile> tiles;
  for (uint32_t index = 0; index < rows.size(); ++index) {
    const uint32_t past = rows[index].position + 1;
    const uint32_t most = job.picks.data == nullptr ? past : job.picks.width;
    const uint32_t seen = std::min(past / job.summary_ratio, most) + std::min(past, job.window);
    const uint32_t segments = divide_up(seen, kSegment);
    for (uint32_t done = 0; done < job.sharing; done += kManyQueries) {
      tiles.push_back(
          {index * job.sharing + done, std::min(kManyQueries, job.sharing - done), 0, segments});
    }
  }
  return tiles;
}

}  // namespace

const Location* CardAttention::locations(const Stream& stream, const Places& places) {
  return card_.table(cache_of(places).locate(stream.group, places.rows));
}

void CardAttention::store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                                Rows values) {
  if (places.rows.empty()) return;
  const size_t size = cached.shape.head_size;
  card_.launch(StoreRows{locations(cached.keys, places),
                         static_cast<uint32_t>(places.rows.size()),
                         static_cast<uint32_t>(cached.shape.kv_heads),
                         {view_of(keys), view_of(values)},
                         {rows_of_stream(cached.keys, size), rows_of_stream(cached.values, size)},
                         2});
}

void CardAttention::repeat_last_loop(const CachedHeads& cached, const Places& places) {
  store_heads(cached, places, {}, {});
}

void CardAttention::store(const GroupedStream& cached, const Places& places, Rows rows) {
  card_.launch(StoreRows{locations(cached.stream, places),
                         static_cast<uint32_t>(rows.count),
                         1,
                         {view_of(rows)},
                         {rows_of_stream(cached.stream, rows.width, cached.group)},
                         1});
}

void CardAttention::run_tiles(Attention job, const std::vector<QueryTile>& tiles, bool splits) {
  constexpr uint32_t kMostSplit = 65535;
  job.tile_size = kFewQueries;
  job.split = 1;
  for (const QueryTile& tile : tiles) {
    if (tile.count > kFewQueries) job.tile_size = kManyQueries;
    if (splits) job.split = std::max(job.split, tile.segments);
  }
  if (job.split > kMostSplit) job.split = 1;
  job.part_bytes = sizeof(PartHeader) + round_up(job.result_size, 4) * sizeof(float);
  const size_t tile_bytes = job.part_bytes * job.split * job.tile_size * job.kv_heads;
  const size_t most = std::max<size_t>(shop_.piece_bytes / tile_bytes, 1);
  const QueryTile* all = card_.table(tiles);
  for (size_t first = 0; first < tiles.size(); first += most) {
    job.tiles = all + first;
    job.tile_count = std::min(most, tiles.size() - first);
    job.parts = card_.reserve<std::byte>(shop_.partial_results[0], job.tile_count * tile_bytes);
    card_.launch(ReduceSegments{job});
    card_.launch(MergeParts{job});
  }
}

// A tile that would keep one block busy long after the others gets a block for each segment.
void CardAttention::run(Attention job, const Stream& stream, const Places& places,
                        std::span<const uint32_t> last_seen) {
  constexpr size_t kBlocksAtOnce = 256;
  const std::vector<Location> rows = cache_of(places).locate(stream.group, places.rows);
  job.locations = card_.table(rows);
  job.last_seen = card_.table(std::vector(last_seen.begin(), last_seen.end()));
  const std::vector<QueryTile> tiles =
      job.summary_ratio == 0 ? tiles_of(job, rows, last_seen) : summarised_tiles(job, rows);
  size_t segments = 0;
  for (const QueryTile& tile : tiles) segments += size_t{tile.segments} * job.kv_heads;
  std::vector<QueryTile> whole;
  std::vector<QueryTile> split;
  for (const QueryTile& tile : tiles)
    (tile.segments > segments / kBlocksAtOnce ? split : whole).push_back(tile);
  run_tiles(job, whole, /*splits=*/false);
  run_tiles(job, split, /*splits=*/true);
}

void CardAttention::attend_heads(const CachedHeads& cached, const Places& places,
                                 const Softmax& softmax, const Picks& picks, Rows queries,
                                 Rows out) {
  const AttentionShape& shape = cached.shape;
  Attention job{};
  job.kv_heads = shape.kv_heads;
  job.sharing = shape.heads / shape.kv_heads;
  job.keys = rows_of_stream(cached.keys, shape.head_size);
  job.values = rows_of_stream(cached.values, shape.head_size);
  job.result_size = shape.head_size;
  job.queries = view_of(queries);
  job.scale = softmax.scale;
  job.window = softmax.window;
  job.picks = view_of(picks.rows);
  job.pick_group = picks.group;
  job.sinks = view_of(softmax.sinks);
  job.biases = view_of(softmax.biases);
  job.out = view_of(out);
  run(job, cached.keys, places, softmax.last_seen);
}

void CardAttention::attend_latent(const Stream& stream, const LatentShape& shape,
                                  const Places& places, float scale, const Picks& picks,
                                  Rows queries) {
  Attention job{};
  job.kv_heads = 1;
  job.sharing = shape.heads;
  job.keys = job.values = rows_of_stream(stream, shape.width);
  job.result_size = shape.rank;
  job.queries = job.out = view_of(queries);
  job.scale = scale;
  job.picks = view_of(picks.rows);
  job.pick_group = picks.group;
  run(job, stream, places);
}

void CardAttention::attend_summarised(const Stream& recent, const Summaries& summaries,
                                      size_t heads, const Places& places, const Softmax& softmax,
                                      Rows queries) {
  Attention job{};
  job.kv_heads = 1;
  job.sharing = heads;
  job.result_size = queries.width / heads;
  job.keys = job.values = rows_of_stream(recent, job.result_size);
  job.queries = job.out = view_of(queries);
  job.scale = softmax.scale;
  job.window = softmax.window;
  job.sinks = view_of(softmax.sinks);
  job.picks = view_of(summaries.picks);
  job.pick_group = 1;
  job.summary_ratio = summaries.ratio;
  if (summaries.ratio != 0) {
    job.summary_locations = locations(summaries.stream, places);
    job.summaries = rows_of_stream(summaries.stream, job.result_size, summaries.stored().group);
  }
  run(job, recent, places);
}

void CardAttention::pick(const GroupedStream& keys, const Places& places, size_t heads,
                         Rows queries, Rows weights, Rows picks) {
  std::vector<Chooser> choosers;
  uint32_t longest = 1;
  for (uint32_t row = 0; row < places.rows.size(); ++row) {
    const size_t position = places.rows[row].position;
    if (!needs_picks(position, keys.group, picks.width)) continue;
    choosers.push_back({row, static_cast<uint32_t>((position + 1) / keys.group)});
    longest = std::max(longest, choosers.back().count);
  }
  const Location* rows = locations(keys.stream, places);
  const Chooser* all = card_.table(choosers);
  const size_t most = std::max<size_t>(shop_.piece_bytes / sizeof(float) / longest, 1);
  for (size_t first = 0; first < choosers.size(); first += most) {
    const View scores = view_of(card_.reserve_rows(
        shop_.partial_results[0], std::min(most, choosers.size() - first), longest));
    card_.launch(ScoreIndex{
        rows, all + first, rows_of_stream(keys.stream, queries.width / heads, keys.group),
        static_cast<uint32_t>(heads), view_of(queries), view_of(weights), scores});
    find_largest(shop_,
                 {scores, all + first, nullptr, 0, static_cast<uint32_t>(picks.width), nullptr,
                  reinterpret_cast<uint32_t*>(view_of(picks).data), picks.stride, true});
  }
}

void CardAttention::pool(const State& state, const Places& places, size_t group, Rows inputs,
                         Rows biases, Rows out) {
  const CardCache::PassWalks all = cache_of(places).walk(state, places.rows, inputs);
  std::vector<GroupEnd> ends;
  for (uint32_t index = 0; index < all.walks.size(); ++index) {
    const Walk& walk = all.walks[index];
    // A group that ends in a replayed step was stored when that step was a draft.
    for (uint32_t step = walk.replayed; step < walk.steps; ++step) {
      if ((walk.first_position + step + 1) % group == 0) ends.push_back({index, step});
    }
  }
  const size_t overlap = pooled_overlap(group, biases, out);
  card_.launch(PoolKeys{all.on_card, card_.table(ends), static_cast<uint32_t>(group),
                        static_cast<uint32_t>(overlap), view_of(biases), view_of(out)});
}

}  // namespace lathe::cuda
