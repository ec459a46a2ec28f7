#include "device/cpu/attention.h"

#include <cmath>
#include <vector>

#include "device/cpu/attention_work.h"
#include "device/cpu/on_host.h"
#include "device/cpu/split_attention.h"

namespace lathe {
namespace {

// With fewer, whole tasks would leave threads waiting for the last.
constexpr size_t kTasksPerThread = 4;

// Queries that share a KV head and a sequence. They are numbered row by row, `group` to a row.
struct QueryTile {
  size_t first;
  size_t count;
};

std::vector<QueryTile> query_tiles(std::span<const Place> places, size_t group, size_t most) {
  std::vector<QueryTile> tiles;
  for (size_t query = 0; query < places.size() * group; ++query) {
    if (tiles.empty() || tiles.back().count == most ||
        places[query / group].pages != places[tiles.back().first / group].pages) {
      tiles.push_back({query, 0});
    }
    ++tiles.back().count;
  }
  return tiles;
}

kernels::CachedHead cached_head(const CachedHeads& cached, const Place& place, size_t kv_head) {
  const size_t size = cached.shape.head_size;
  const auto within = [&](const Stream& stream) -> kernels::CachedStream {
    return {stream.offset + kv_head * kPagePositions * cached_bytes(stream.type, size),
            stream.type};
  };
  return {place.pages, within(cached.keys), within(cached.values), size};
}

}  // namespace

void store_heads(const kernels::Kernels& kernels, const CachedHeads& cached, const Place& place,
                 const float* keys, const float* values) {
  for (size_t kv_head = 0; kv_head < cached.shape.kv_heads; ++kv_head) {
    const size_t offset = kv_head * cached.shape.head_size;
    kernels.cache(keys + offset, values + offset, place.position,
                  cached_head(cached, place, kv_head));
  }
}

void repeat_last_loop(const kernels::Kernels& kernels, const CachedHeads& cached,
                      const Place& place) {
  for (size_t kv_head = 0; kv_head < cached.shape.kv_heads; ++kv_head) {
    kernels.repeat_cached(place.position, cached_head(cached, place.loop_before(), kv_head),
                          cached_head(cached, place, kv_head));
  }
}

void attend(Compute& compute, const CachedHeads& cached, std::span<const Place> places,
            const Softmax& softmax, HostRows queries, HostRows out) {
  const AttentionShape& shape = cached.shape;
  const auto seen = [&](size_t row) {
    return std::min(places[row].position + 1, softmax.window == 0 ? SIZE_MAX : softmax.window);
  };
  const Profile::Step step(compute.profile, "attention",
                           attention_work(places, cached.keys.bytes + cached.values.bytes,
                                          2 * shape.query_width(), seen));
  const size_t group = shape.heads / shape.kv_heads;
  const std::vector<QueryTile> tiles = query_tiles(places, group, compute.kernels.max_queries);
  const HostRows sinks = on_host(softmax.sinks);
  const size_t biased = softmax.biases.width / shape.heads;
  // Neighbouring tasks share a head, whose keys and values then stay in the thread's cache.
  const auto task_at = [&](size_t index) {
    const size_t kv_head = index / tiles.size();
    const QueryTile& tile = tiles[index % tiles.size()];
    AttentionTask task{{}, tile.count, cached_head(cached, places[tile.first / group], kv_head)};
    for (size_t i = 0; i < tile.count; ++i) {
      const size_t row = (tile.first + i) / group;
      const size_t head = kv_head * group + (tile.first + i) % group;
      const size_t offset = head * shape.head_size;
      const size_t own = places[row].position;
      const size_t last = softmax.last_seen.empty() ? own : softmax.last_seen[row];
      task.queries[i] = {queries[row] + offset,
                         out[row] + offset,
                         own + 1 - seen(row),
                         last,
                         sinks.count == 0 ? -HUGE_VALF : sinks[row % sinks.count][head],
                         on_host(softmax.biases)[row] + head * biased,
                         biased};
    }
    return task;
  };
  const size_t count = shape.kv_heads * tiles.size();
  if (count < kTasksPerThread * compute.pool.threads()) {
    std::vector<AttentionTask> tasks;
    for (size_t index = 0; index < count; ++index) tasks.push_back(task_at(index));
    return attend_split(compute, tasks, softmax.scale);
  }
  compute.pool.for_each(count, [&](size_t index, size_t /*thread*/) {
    const AttentionTask task = task_at(index);
    compute.kernels.attend(task.queries.data(), task.count, softmax.scale, task.head);
  });
}

}  // namespace lathe
