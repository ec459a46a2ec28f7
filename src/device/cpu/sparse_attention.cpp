#include "device/cpu/sparse_attention.h"

#include <vector>

#include "device/cpu/index.h"
#include "device/cpu/on_host.h"
#include "device/cpu/picked_attention.h"
#include "device/cpu/pooling.h"

namespace lathe {

void CpuSparseAttention::pool(const State& state, const Places& places, size_t group, Rows inputs,
                              Rows biases, Rows out) {
  const std::vector<StateWalk> walks =
      static_cast<const CpuCache&>(places.cache).walk(state, places.rows, on_host(inputs));
  const size_t overlap = pooled_overlap(group, biases, out);
  pool_keys(compute_, {group, inputs.width, on_host(biases), overlap}, walks, places.rows,
            on_host(out));
}

void CpuSparseAttention::store(const GroupedStream& cached, const Places& places, Rows rows) {
  const std::vector<Place> located = locate(cached.stream, places);
  compute_.pool.for_each(rows.count, [&](size_t row, size_t /*thread*/) {
    compute_.kernels.cache_row(on_host(rows)[row], located[row].position / cached.group,
                               grouped_rows(located[row], cached, rows.width));
  });
}

void CpuSparseAttention::pick(const GroupedStream& keys, const Places& places, size_t heads,
                              Rows queries, Rows weights, Rows picks) {
  pick_groups(compute_, keys, locate(keys.stream, places), heads, on_host(queries),
              on_host(weights), on_host(picks));
}

void CpuSparseAttention::attend_latent(const Stream& stream, const LatentShape& shape,
                                       const Places& places, float scale, const Picks& picks,
                                       Rows queries) {
  lathe::attend_latent(
      compute_, stream, shape, scale,
      {locate(stream, places), on_host(picks.rows), picks.group, on_host(queries)});
}

void CpuSparseAttention::attend_summarised(const Stream& recent, const Summaries& summaries,
                                           size_t heads, const Places& places,
                                           const Softmax& softmax, Rows queries) {
  const std::vector<Place> summarised =
      summaries.ratio == 0 ? std::vector<Place>() : locate(summaries.stream, places);
  lathe::attend_summarised(
      compute_, recent, heads, softmax,
      {locate(recent, places), summarised, summaries, softmax.window, on_host(queries)});
}

void CpuSparseAttention::store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                                     Rows values) {
  const std::vector<Place> located = locate(cached.keys, places);
  compute_.pool.for_each(keys.count, [&](size_t row, size_t /*thread*/) {
    store_head_rows(compute_.kernels, cached, located[row], on_host(keys)[row],
                    on_host(values)[row]);
  });
}

void CpuSparseAttention::attend(const CachedHeads& cached, const Places& places, float scale,
                                const Picks& picks, Rows queries) {
  attend_head_rows(
      compute_, cached, scale,
      {locate(cached.keys, places), on_host(picks.rows), picks.group, on_host(queries)});
}

}  // namespace lathe
