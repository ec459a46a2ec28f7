#pragma once

#include "device/cuda/kernels/common.h"

// Writing and reading the KV cache.
namespace lathe::cuda {

constexpr uint32_t kStripChannels = kCacheStrip;
static_assert(kStripChannels == kWarp);

// One head's vector for one position. See `CachedRows` for where it lies.
struct CachedVector {
  LATHE_ON_CARD static CachedVector at(std::byte* const* pages, const CachedRows& rows,
                                       uint32_t head, uint32_t position) {
    const bool is_half = rows.type == CacheType::kF16;
    const uint32_t strips = pieces(rows.size, kStripChannels);
    const uint32_t value_bytes = strips * kStripChannels * (is_half ? 2 : 1);
    const uint32_t scale_bytes = is_half ? 0 : 2 * strips;
    const uint32_t count = kPagePositions >> rows.group_bits;
    const uint32_t index = position % kPagePositions >> rows.group_bits;
    std::byte* start = pages[position / kPagePositions] + rows.offset +
                       size_t{head} * count * (value_bytes + scale_bytes);
    auto* scales = reinterpret_cast<uint16_t*>(start + count * value_bytes + index * scale_bytes);
    return {start + index * value_bytes, is_half ? nullptr : scales};
  }

  LATHE_ON_CARD static void decode_halves(uint32_t word, float* out) {
    out[0] = float_of_half(word & 0xFFFF);
    out[1] = float_of_half(word >> 16);
  }
  // A byte becomes the low bits of 2 ^ 23, which spares the slow conversion.
  LATHE_ON_CARD static void decode_bytes(uint32_t word, float scale, float* out) {
    LATHE_UNROLLED
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t biased = pick_bytes(word ^ 0x80808080, 0x4B000000, 0x7440 | i);
      out[i] = (float_of_bits(biased) - (0x1p23F + 128)) * scale;
    }
  }

  // `channel` is a multiple of `kCount`, which is 4 or 16.
  template <bool kIsHalf, uint32_t kCount>
  LATHE_ON_CARD void read(uint32_t channel, float (&out)[kCount]) const {
    constexpr uint32_t kWords = kIsHalf ? kCount / 2 : kCount / 4;
    struct alignas(kWords < 4 ? 4 * kWords : 16) Words {
      uint32_t at[kWords];
    };
    const Words words = reinterpret_cast<const Words*>(values)[channel / kCount];
    const float scale = kIsHalf ? 1 : float_of_half(scales[channel / kStripChannels]);
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kWords; ++i) {
      kIsHalf ? decode_halves(words.at[i], out + 2 * i)
              : decode_bytes(words.at[i], scale, out + i * kCount / kWords);
    }
  }

  std::byte* values;
  uint16_t* scales;  // null for f16
};

// A warp for each strip of channels, which it rounds as the CPU does.
struct StoreRowsKernel : KernelOf<128> {
  // An infinite value would turn another query's zero weight into NaN.
  LATHE_ON_CARD static uint32_t finite_half(float value) {
    return half_of_float(lesser(65504.0F, greater(-65504.0F, value)));
  }

  LATHE_ON_CARD static void store(float value, uint32_t channel, CachedVector to) {
    if (to.scales == nullptr) {
      reinterpret_cast<uint16_t*>(to.values)[channel] = finite_half(value);
      return;
    }
    const uint32_t peak = WarpTeam().fold(bits_of_float(value) & 0x7FFFFFFF, Largest());
    const uint32_t scale = finite_half(float_of_bits(peak) / 127);
    const float inverse = float_of_half(scale) > 0 ? 1 / float_of_half(scale) : 0;
    const float code = greater(lesser(value * inverse, 127.0F), -127.0F);
    reinterpret_cast<uint8_t*>(to.values)[channel] = bits_of_float(code + kRoundingBias);
    if (lane_index() == 0) to.scales[channel / kStripChannels] = scale;
  }

  LATHE_ON_CARD static void repeat(CachedVector from, uint32_t channel, CachedVector to) {
    if (to.scales == nullptr) {
      reinterpret_cast<uint16_t*>(to.values)[channel] =
          reinterpret_cast<const uint16_t*>(from.values)[channel];
      return;
    }
    to.values[channel] = from.values[channel];
    const uint32_t strip = channel / kStripChannels;
    if (lane_index() == 0) to.scales[strip] = from.scales[strip];
  }

  LATHE_ON_CARD static void run(const StoreRows& job, Shared& /*shared*/) {
    const CachedRows& cached = job.cached[block_z()];
    const View& rows = job.rows[block_z()];
    const uint32_t strips = pieces(cached.size, kStripChannels);
    const uint32_t task = block_y() * kWarps + warp_index();
    const uint32_t head = task / strips;
    if (head >= job.heads) return;
    const uint32_t channel = task % strips * kStripChannels + lane_index();
    const Location place = job.locations[block_x()];
    const auto to = CachedVector::at(place.pages, cached, head, place.position);
    if (rows.data == nullptr) {
      return repeat(CachedVector::at(place.pages - place.page_count, cached, head, place.position),
                    channel, to);
    }
    store(channel < cached.size ? row_of(rows, block_x())[head * cached.size + channel] : 0,
          channel, to);
  }
};

// All sets have heads of one size.
template <class Launcher>
void launch(const Launcher& launcher, const StoreRows& job) {
  const uint32_t strips = job.heads * pieces(job.cached[0].size, kStripChannels);
  launcher.template run<StoreRowsKernel>(
      {job.count, pieces(strips, StoreRowsKernel::kWarps), job.sets}, job);
}

struct MoveFloatsKernel : KernelOf<128> {
  LATHE_ON_CARD static void run(const MoveFloats& job, Shared& /*shared*/) {
    const Location place = job.locations[block_x()];
    auto* cached =
        reinterpret_cast<float*>(place.pages[place.position / kPagePositions] + job.offset +
                                 place.position % kPagePositions * job.position_bytes);
    float* row = row_of(job.rows, block_x());
    for (uint32_t i = thread_index(); i < job.rows.width; i += kThreads)
      (job.stores ? cached : row)[i] = (job.stores ? row : cached)[i];
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const MoveFloats& job) {
  launcher.template run<MoveFloatsKernel>({job.rows.count}, job);
}

// The products of a block's queries with a key for each thread. Each is one chain of multiply-adds
// over the channels, whatever its company. It lies in shared memory.
template <uint32_t kQueries>
struct KeyScorer {
  static constexpr uint32_t kChannels = kSegment;  // at a time, with a thread to fetch each

  template <bool kIsHalf>
  LATHE_ON_CARD void add_channels(CachedVector key, uint32_t first, uint32_t end,
                                  float (&scores)[kQueries]) const {
    for (uint32_t channel = first; channel < end; channel += 16) {
      float values[16];
      key.read<kIsHalf>(channel, values);
      LATHE_UNROLLED
      for (uint32_t i = 0; i < 4 * kQueries; ++i) {
        const FourFloats four = queries[i % kQueries][(channel - first) / 4 + i / kQueries];
        LATHE_UNROLLED
        for (uint32_t j = 0; j < 4; ++j) {
          scores[i % kQueries] =
              fmaf(values[i / kQueries * 4 + j], four.at[j], scores[i % kQueries]);
        }
      }
    }
  }

  // `query_at(i)` gives the first `count` queries. A thread whose key has no values only helps.
  template <class QueryAt>
  LATHE_ON_CARD void run(const QueryAt& query_at, uint32_t count, float scale, uint32_t size,
                         CachedVector key, float (&scores)[kQueries]) {
    for (uint32_t first = 0; first < size; first += kChannels) {
      meet_block();
      const uint32_t channel = first + thread_index();
      for (uint32_t i = 0; i < kQueries; ++i) {
        queries[i][thread_index() / 4].at[thread_index() % 4] =
            i < count && channel < size ? query_at(i)[channel] * scale : 0;
      }
      meet_block();
      if (key.values == nullptr) continue;
      const uint32_t end = lesser(first + kChannels, size);
      key.scales == nullptr ? add_channels<true>(key, first, end, scores)
                            : add_channels<false>(key, first, end, scores);
    }
  }

  FourFloats queries[kQueries][kChannels / 4];
};

}  // namespace lathe::cuda
