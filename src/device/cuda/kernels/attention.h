#pragma once

#include "device/cuda/kernels/cache.h"

// Attention of every kind: grouped, windowed, latent and picked. Each row has a list of positions,
// which is cut into fixed segments. Those are reduced apart and merged in order, and a position
// that a query does not see adds an exact zero, so a result does not depend on the tile or the
// split.
namespace lathe::cuda {

// The places in its list that a row sees, and their positions.
struct SeenList {
  LATHE_ON_CARD SeenList(const Attention& job, uint32_t row)
      : end(job.locations[row].position + 1), group(job.pick_group) {
    if (job.window != 0 && end > job.window) first = end - job.window;
    if (job.last_seen != nullptr) end = job.last_seen[row] + 1;
    if (job.summary_ratio != 0) {
      put_summaries_first(job, row);
      return;
    }
    if (job.picks.data == nullptr || end / group <= job.picks.width) return;
    picks = reinterpret_cast<const uint32_t*>(row_of(job.picks, row));
    picked = job.picks.width * group;
    run_start = end - end % group;
    end = picked + end % group;
  }

  LATHE_ON_CARD void put_summaries_first(const Attention& job, uint32_t row) {
    picked = end / job.summary_ratio;
    if (job.picks.data != nullptr && picked > job.picks.width) {
      picks = reinterpret_cast<const uint32_t*>(row_of(job.picks, row));
      picked = job.picks.width;
    }
    run_start = first;
    end += picked - first;
    first = 0;
  }

  LATHE_ON_CARD bool has(uint32_t place) const { return first <= place && place < end; }
  LATHE_ON_CARD uint32_t position(uint32_t place) const {
    return place < picked ? picks[place / group] * group + place % group
                          : run_start + place - picked;
  }

  uint32_t first = 0;
  uint32_t end;
  uint32_t group;
  const uint32_t* picks = nullptr;
  uint32_t picked = 0;
  uint32_t run_start = 0;
};

// Of the block's tile and KV head.
LATHE_ON_CARD PartHeader* part_at(const Attention& job, uint32_t query, uint32_t index) {
  const size_t owner = (size_t{block_x()} * job.kv_heads + block_y()) * job.tile_size + query;
  return reinterpret_cast<PartHeader*>(job.parts + (owner * job.split + index) * job.part_bytes);
}

LATHE_ON_CARD float* head_in(const Attention& job, const View& rows, uint32_t query) {
  const uint32_t head = block_y() * job.sharing + query % job.sharing;
  return row_of(rows, query / job.sharing) + head * job.keys.size;
}

LATHE_ON_CARD float bias_of(const Attention& job, uint32_t query, uint32_t position) {
  if (job.biases.data == nullptr) return 0;
  const uint32_t row = query / job.sharing;
  const uint32_t head = block_y() * job.sharing + query % job.sharing;
  const uint32_t biased = job.biases.width / (job.kv_heads * job.sharing);
  const uint32_t distance = job.locations[row].position - position;
  return distance < biased ? row_of(job.biases, row)[(head + 1) * biased - 1 - distance] : 0;
}

// Takes one more part into a running softmax, and gives the factors of the two sides' values.
struct Merge {
  Merge() = default;
  LATHE_ON_CARD Merge(PartHeader& whole, PartHeader part) {
    if (part.total == 0) return;
    const float peak = greater(whole.peak, part.peak);
    kept = exponential(whole.peak - peak);
    added = exponential(part.peak - peak);
    whole = {peak, whole.total * kept + part.total * added};
  }
  LATHE_ON_CARD float operator()(float merged, float mixed) const {
    return merged * kept + mixed * added;
  }

  float kept = 1;
  float added = 0;
};

// A block has one tile and one KV head. It scores with a thread for each position. Then each warp
// takes a quarter of the queries through the softmax and the values, with four channels in a lane.
template <uint32_t kQueries>
struct ReduceSegmentsKernel : KernelOf<kSegment, 4> {
  static constexpr uint32_t kOwn = kQueries / kWarps;

  struct alignas(4 * kOwn) Weights {
    float at[kOwn];
  };
  struct Shared {
    KeyScorer<kQueries> scorer;
    Weights weights[kWarps][kSegment];
    CachedVector values[kSegment];
  };
  // The places of a segment that any of the tile's queries sees.
  struct Range {
    uint32_t first;
    uint32_t end;
  };

  LATHE_ON_CARD static Range score(const Attention& job, QueryTile tile, uint32_t segment,
                                   Shared& shared) {
    const uint32_t first_row = tile.first / job.sharing;
    const uint32_t last_row = (tile.first + tile.count - 1) / job.sharing;
    const uint32_t base = segment * kSegment;
    const uint32_t place = base + thread_index();
    // A tile's rows are in the order of their positions, and leave no gap between their lists.
    const SeenList list(job, first_row);
    const uint32_t end = SeenList(job, last_row).end;
    CachedVector key{};
    CachedVector value{};
    if (job.summary_ratio != 0 && place < list.picked) {
      const uint32_t run = list.picks == nullptr ? place : list.picks[place];
      key = value = CachedVector::at(job.summary_locations[first_row].pages, job.summaries, 0,
                                     (run + 1) * job.summary_ratio - 1);
    } else if (list.first <= place && place < end) {
      std::byte* const* pages = job.locations[first_row].pages;
      key = CachedVector::at(pages, job.keys, block_y(), list.position(place));
      value = CachedVector::at(pages, job.values, block_y(), list.position(place));
      const uint32_t bytes = job.result_size * (value.scales == nullptr ? 2 : 1);
      for (uint32_t line = 0; line < bytes; line += 128) prefetch(value.values + line);
    }
    float scores[kQueries] = {};
    shared.scorer.run([&](uint32_t i) { return head_in(job, job.queries, tile.first + i); },
                      tile.count, job.scale, job.keys.size, key, scores);
    shared.values[thread_index()] = value;
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kQueries; ++i) {
      const bool sees = i < tile.count && SeenList(job, (tile.first + i) / job.sharing).has(place);
      shared.weights[i / kOwn][thread_index()].at[i % kOwn] =
          sees ? scores[i] + bias_of(job, tile.first + i, place) : kNever;
    }
    meet_block();
    return {greater(list.first, base) - base, lesser(end - base, kSegment)};
  }

  // Turns a warp's scores into weights, in place.
  LATHE_ON_CARD static void weigh(Weights (&scores)[kSegment], PartHeader (&parts)[kOwn]) {
    float peaks[kOwn];
    float totals[kOwn] = {};
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i) {
      peaks[i] = kNever;
      for (uint32_t at = lane_index(); at < kSegment; at += kWarp)
        peaks[i] = fmaxf(peaks[i], scores[at].at[i]);
    }
    fold_lanes(peaks, kWarp, Largest());
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i) {
      for (uint32_t at = lane_index(); at < kSegment; at += kWarp) {
        scores[at].at[i] = exponential(scores[at].at[i] - (peaks[i] == kNever ? 0 : peaks[i]));
        totals[i] += scores[at].at[i];
      }
    }
    fold_lanes(totals, kWarp, Plus());
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i) parts[i] = {peaks[i], totals[i]};
    meet_warp();
  }

  template <bool kIsHalf>
  LATHE_ON_CARD static void mix(const Shared& shared, Range range, uint32_t channel,
                                FourFloats (&mixed)[kOwn]) {
    LATHE_UNROLLED_BY(8)
    for (uint32_t at = range.first; at < range.end; ++at) {
      float values[4];
      shared.values[at].template read<kIsHalf>(channel, values);
      const Weights weights = shared.weights[warp_index()][at];
      LATHE_UNROLLED
      for (uint32_t i = 0; i < 4 * kOwn; ++i)
        mixed[i / 4].at[i % 4] = fmaf(values[i % 4], weights.at[i / 4], mixed[i / 4].at[i % 4]);
    }
  }

  LATHE_ON_CARD static void merge_values(const Attention& job, const Shared& shared, Range range,
                                         const Merge (&merges)[kOwn], bool is_first) {
    for (uint32_t channel = 4 * lane_index(); channel < job.result_size; channel += 4 * kWarp) {
      FourFloats mixed[kOwn] = {};
      job.values.type == CacheType::kF16 ? mix<true>(shared, range, channel, mixed)
                                         : mix<false>(shared, range, channel, mixed);
      LATHE_UNROLLED
      for (uint32_t i = 0; i < kOwn; ++i) {
        PartHeader* part = part_at(job, warp_index() * kOwn + i, block_z());
        FourFloats& stored = reinterpret_cast<FourFloats*>(part + 1)[channel / 4];
        FourFloats merged = is_first ? FourFloats() : stored;
        LATHE_UNROLLED
        for (uint32_t j = 0; j < 4; ++j) merged.at[j] = merges[i](merged.at[j], mixed[i].at[j]);
        stored = merged;
      }
    }
  }

  LATHE_ON_CARD static void run(const Attention& job, Shared& shared) {
    const QueryTile tile = job.tiles[block_x()];
    if (block_z() >= tile.segments) return;
    const uint32_t first = tile.first_segment + block_z();
    const uint32_t end = first + (job.split == 1 ? tile.segments : 1);
    const bool has_queries = warp_index() * kOwn < tile.count;
    PartHeader wholes[kOwn];
    for (PartHeader& whole : wholes) whole = {kNever, 0};
    for (uint32_t segment = first; segment < end; ++segment) {
      const Range range = score(job, tile, segment, shared);
      if (!has_queries) continue;
      PartHeader parts[kOwn];
      weigh(shared.weights[warp_index()], parts);
      Merge merges[kOwn];
      LATHE_UNROLLED
      for (uint32_t i = 0; i < kOwn; ++i) merges[i] = Merge(wholes[i], parts[i]);
      merge_values(job, shared, range, merges, segment == first);
    }
    if (!has_queries || lane_index() != 0) return;
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i)
      *part_at(job, warp_index() * kOwn + i, block_z()) = wholes[i];
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const ReduceSegments& job) {
  const Grid grid{job.tile_count, job.kv_heads, job.split};
  const Attention& arguments = job;
  if (job.tile_size == kFewQueries)
    return launcher.template run<ReduceSegmentsKernel<kFewQueries>>(grid, arguments);
  launcher.template run<ReduceSegmentsKernel<kManyQueries>>(grid, arguments);
}

// A block for each query, and a thread for each channel.
struct MergePartsKernel : KernelOf<128> {
  LATHE_ON_CARD static void run(const Attention& job, Shared& /*shared*/) {
    const QueryTile tile = job.tiles[block_x()];
    if (block_z() >= tile.count) return;
    const uint32_t query = tile.first + block_z();
    const uint32_t count = lesser(tile.segments, job.split);
    for (uint32_t channel = thread_index(); channel < job.result_size; channel += kThreads) {
      PartHeader whole{kNever, 0};
      float merged = 0;
      LATHE_UNROLLED_BY(8)
      for (uint32_t index = 0; index < count; ++index) {
        const PartHeader* part = part_at(job, block_z(), index);
        merged = Merge(whole, *part)(merged, reinterpret_cast<const float*>(part + 1)[channel]);
      }
      if (job.sinks.data != nullptr) {
        const float* sinks = row_of(job.sinks, query / job.sharing % job.sinks.count);
        const float sink = sinks[block_y() * job.sharing + query % job.sharing];
        whole.total += exponential(sink - whole.peak);
      }
      head_in(job, job.out, query)[channel] = merged / whole.total;
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const MergeParts& job) {
  launcher.template run<MergePartsKernel>({job.tile_count, job.kv_heads, job.tile_size},
                                          static_cast<const Attention&>(job));
}

}  // namespace lathe::cuda
