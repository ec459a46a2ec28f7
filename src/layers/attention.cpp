#include "layers/attention.h"

#include <cmath>
#include <vector>

#include "layers/attention_work.h"
#include "layers/split_attention.h"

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

kernels::CachedStream add_heads(CacheLayout& layout, const AttentionShape& shape, CacheType type) {
  return {layout.add_stream(shape.kv_heads * kernels::cached_bytes(type, shape.head_size)), type};
}

}  // namespace

void rotate_heads(const kernels::Kernels& kernels, const RmsNorm& norm,
                  std::span<const float> angles, std::span<float> heads) {
  const size_t pairs = angles.size() / 2;
  for (size_t offset = 0; offset < heads.size(); offset += angles.size()) {
    if (norm) norm.apply(kernels, &heads[offset], &heads[offset]);
    kernels.rotate(&heads[offset], angles.data(), angles.data() + pairs, pairs);
  }
}

Attention::Attention(CacheLayout& layout, const AttentionShape& shape, CacheTypes types)
    : shape_(shape),
      keys_(add_heads(layout, shape, types.keys)),
      values_(add_heads(layout, shape, types.values)) {}

kernels::CachedHead Attention::head(const Place& place, size_t kv_head) const {
  const auto within = [&](kernels::CachedStream stream) {
    stream.offset +=
        kv_head * kPagePositions * kernels::cached_bytes(stream.type, shape_.head_size);
    return stream;
  };
  return {place.pages, within(keys_), within(values_), shape_.head_size};
}

void Attention::repeat_last_loop(const kernels::Kernels& kernels, const Place& place) const {
  for (size_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    kernels.repeat_cached(place.position, head(place.loops_earlier(1), kv_head),
                          head(place, kv_head));
  }
}

void Attention::store(const kernels::Kernels& kernels, const Place& place, const float* keys,
                      const float* values) const {
  for (size_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    const size_t offset = kv_head * shape_.head_size;
    kernels.cache(keys + offset, values + offset, place.position, head(place, kv_head));
  }
}

void Attention::attend(Compute& compute, std::span<const Place> places, size_t window, Rows queries,
                       Rows out) const {
  const size_t head_bytes = kernels::cached_bytes(keys_.type, shape_.head_size) +
                            kernels::cached_bytes(values_.type, shape_.head_size);
  const auto seen = [&](size_t row) {
    return std::min(places[row].position + 1, window == 0 ? SIZE_MAX : window);
  };
  const Profile::Step step(
      compute.profile, "attention",
      attention_work(places, shape_.kv_heads * head_bytes, 2 * shape_.query_width(), seen));
  const size_t group = shape_.heads / shape_.kv_heads;
  const std::vector<QueryTile> tiles = query_tiles(places, group, compute.kernels.max_queries);
  const float scale = shape_.scale.value_or(1 / std::sqrt(static_cast<float>(shape_.head_size)));
  // Neighbouring tasks share a head, whose keys and values then stay in the thread's cache.
  const auto task_at = [&](size_t index) {
    const size_t kv_head = index / tiles.size();
    const QueryTile& tile = tiles[index % tiles.size()];
    AttentionTask task{{}, tile.count, head(places[tile.first / group], kv_head)};
    for (size_t i = 0; i < tile.count; ++i) {
      const size_t row = (tile.first + i) / group;
      const size_t offset = (kv_head * group + (tile.first + i) % group) * shape_.head_size;
      const size_t last = places[row].position;
      task.queries[i] = {queries[row] + offset, out[row] + offset, last + 1 - seen(row), last};
    }
    return task;
  };
  const size_t count = shape_.kv_heads * tiles.size();
  if (count < kTasksPerThread * compute.pool.threads()) {
    std::vector<AttentionTask> tasks;
    for (size_t index = 0; index < count; ++index) tasks.push_back(task_at(index));
    return attend_split(compute, tasks, scale);
  }
  compute.pool.for_each(count, [&](size_t index, size_t /*thread*/) {
    const AttentionTask task = task_at(index);
    compute.kernels.attend(task.queries.data(), task.count, scale, task.head);
  });
}

}  // namespace lathe
