#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/block_type.h"
#include "formats/cache_format.h"

// Stateless functions that neither allocate nor start threads. Within one instruction set, each
// gives a row the same bits whatever else is in the call. A matrix product has the same bits in
// every set but `portable`, which does not fuse its multiply-adds.
namespace lathe::kernels {

// The most weight rows in one call of `multiply`, and the stride of its output.
constexpr size_t kTileRows = 128;
constexpr size_t kMaxStripRows = 32;  // a multiple of every `Kernels::strip_rows`

// Activations in the form that a matrix kernel multiplies.
struct PreparedInput {
  std::byte* data;
  size_t columns;
  size_t tokens;
};

// Types that share one of these can share a prepared input.
struct InputKernel {
  size_t (*bytes_per_token)(size_t columns);
  void (*prepare)(const float* values, size_t token, const PreparedInput& input);
};

// Weights are multiplied in strips of `Kernels::strip_rows` rows. Packing interleaves a strip so
// that a vector's lanes are rows, and keeps its size.
struct Strips {
  const std::byte* data;
  size_t count;
  // Otherwise they are rows as a file has them, which give the same results. Ternary strips must
  // be packed.
  bool is_packed = true;
  // What the caller multiplies next, if that does not follow in memory. It is only prefetched.
  const std::byte* next = nullptr;
};

struct MatrixKernel {
  const InputKernel* input;
  void (*pack)(const std::byte* rows, size_t row_bytes, std::byte* strip);
  // Sets `out[token * kTileRows + row]`, counting from `first_token` and from the first strip.
  void (*multiply)(const Strips& strips, const PreparedInput& input, size_t first_token,
                   size_t token_count, float* out);

  // A codebook type has a second kernel, which gives the same bits. Its `pack` does the look-ups
  // once and for all, and makes each block this large. Its strips must be packed.
  const MatrixKernel* expanded = nullptr;
  size_t expanded_block_bytes = 0;
};

// Ternary rows, in the form of formats/ternary.h, are a whole number of these.
constexpr size_t kTernaryBlock = 64;
// An f16 scale for each 256 weights, or none: the caller then applies the matrix's own.
enum class TernaryScales : uint8_t { kPerMatrix, kPerBlock };
// Activations share a scale across the row, as in BitNet's training, or across 256 of them.
enum class TernaryInputs : uint8_t { kPerToken, kPerBlock };

// Attention reduces each run of this many absolute positions apart, then merges them in order.
constexpr size_t kSegmentPositions = 256;
constexpr size_t kMaxQueries = 12;  // the largest `Kernels::max_queries`
struct CachedStream {
  size_t offset;  // in bytes, within a page
  CacheType type;
};

// One head's keys and values within each page of a sequence.
struct CachedHead {
  std::byte* const* pages;  // by position / kPagePositions
  CachedStream keys;
  CachedStream values;
  size_t size;  // channels
};

struct Query {
  const float* values;
  float* out;
  size_t first;  // it sees positions `first` to `last`, both included
  size_t last;
  float sink = -__builtin_inff();  // a further score, whose value is zero
  const float* biases = nullptr;   // of its scores for the last `biased` positions up to `last`
  size_t biased = 0;
};

// A stream with one whole vector for each position, or for each group of 2 ^ `group_bits`.
struct CachedRows {
  std::byte* const* pages;
  CachedStream stream;
  size_t width;
  size_t group_bits = 0;
};

// Up to `Kernels::strip_rows` heads' queries, one after another, each as wide as the cached rows.
struct HeadStrip {
  const float* queries;
  size_t heads;
};

// A part is one head's attention over some positions: a line with the state of its softmax, and
// then the mixed values.
constexpr size_t kPartHeader = 64;
[[gnu::always_inline]] constexpr size_t part_bytes(size_t channels) {
  return kPartHeader + (channels + kCacheStrip - 1) / kCacheStrip * kCacheStrip * sizeof(float);
}

// A depthwise convolution's weights: a row for each tap, the earliest first.
struct Taps {
  const float* weights;
  size_t stride;
  size_t count;
  size_t dilation;
  bool applies_silu;
};

// One value head of the gated delta rule; see `DeltaShape`.
struct DeltaHead {
  size_t key_size;
  size_t value_size;
  size_t query, key, value, strength, decay;  // where its own lie in a row of inputs
  bool decays_by_channel;
  const float* bias;
  float rate;
  float decay_bound;  // 0 for none
};

// Both are aligned for any vector, and may be the same.
struct DeltaStates {
  const float* from;
  float* to;
  bool passes_caches;  // for a single step whose state is not needed again soon
};

constexpr size_t kMostDeltaSteps = 8;
[[gnu::always_inline]] constexpr size_t delta_step_floats(const DeltaHead& head) {
  return (head.value_size + kCacheStrip - 1) / kCacheStrip * kCacheStrip + 4 * head.key_size;
}

constexpr size_t kPeakOperandBytes = 4096;

// Equal parts are read side by side, with prefetches that many bytes ahead, or none for 0.
struct ReadPattern {
  size_t streams = 1;
  size_t first_level = 0;
  size_t second_level = 0;
  size_t passing = 0;  // marked as not worth keeping
};

// Loops that do nothing but multiply or read, to measure this CPU's ceilings. Each returns a sum.
struct Peaks {
  struct Arithmetic {
    size_t multiply_adds_per_round;
    double (*run)(const std::byte* operands, size_t rounds);  // on `kPeakOperandBytes`
  };
  Arithmetic int8;
  Arithmetic floats;
  size_t (*read)(const std::byte* data, size_t bytes, const ReadPattern& pattern);
};

struct Kernels {
  const char* name;
  size_t strip_rows;
  size_t max_queries;  // in one call of `attend`

  MatrixKernel (*matrix)(BlockType type);  // for any type but the ternary ones
  MatrixKernel (*ternary)(TernaryScales scales, TernaryInputs inputs);

  void (*cache)(const float* key, const float* value, size_t position, const CachedHead& head);
  // Copies a position between two heads of the same size and types.
  void (*repeat_cached)(size_t position, const CachedHead& from, const CachedHead& to);
  void (*attend)(const Query* queries, size_t count, float scale, const CachedHead& head);
  // The same in steps, to the same bits: one part for each query, over a segment that lies between
  // the first and the last position that the queries see.
  void (*attend_segment)(const Query* queries, size_t count, float scale, const CachedHead& head,
                         size_t segment, std::byte* parts);
  // Merges one head's parts, which lie `stride` bytes apart, in order.
  void (*merge_parts)(const std::byte* parts, size_t stride, size_t count, size_t channels,
                      float sink, float* out);

  void (*cache_row)(const float* values, size_t index, const CachedRows& rows);
  // Attends to up to `kSegmentPositions` rows, whose first `rank` channels are also their values.
  // `parts` must have room for a whole strip of heads.
  void (*attend_latent)(HeadStrip strip, float scale, const CachedRows& rows,
                        const uint32_t* positions, size_t count, size_t rank, std::byte* parts);
  // Adds the sum over heads of weight * max(0, query . row) to `out`, for a run of f16 rows.
  void (*score_index)(HeadStrip strip, const float* weights, const CachedRows& rows, size_t first,
                      size_t count, float* out);
  // These two take up to `max_queries` heads of up to `kMaxHeadSize` channels. They are like the
  // two before, but with values of their own, and with weights of 1.
  void (*attend_rows)(HeadStrip strip, float scale, const CachedRows& keys,
                      const CachedRows& values, const uint32_t* positions, size_t count,
                      std::byte* parts);
  void (*score_unweighted_index)(HeadStrip strip, const CachedRows& rows, size_t first,
                                 size_t count, float* out);

  // Sets a run of channels of `out`. `inputs` has a row for each position, from the earliest tap's.
  void (*convolve)(const Taps& taps, const float* const* inputs, size_t first, size_t count,
                   float* out);
  // Takes a state through up to `kMostDeltaSteps` rows of inputs. Each step has
  // `delta_step_floats` of `scratch`, and leaves its results at their start.
  void (*delta_steps)(const DeltaHead& head, const float* const* inputs, size_t count,
                      const DeltaStates& states, float* scratch);

  // In these, `out` may be one of the inputs.
  void (*rms_norm)(const float* values, const float* gain, size_t count, float epsilon, float* out);
  void (*layer_norm)(const float* values, const float* gain, const float* bias, size_t count,
                     float epsilon, float* out);
  void (*gelu_tanh)(const float* values, size_t count, float* out);
  void (*gelu_exact)(const float* values, size_t count, float* out);
  void (*soft_cap)(const float* values, float cap, size_t count, float* out);
  void (*add)(const float* a, const float* b, size_t count, float* out);
  void (*multiply)(const float* a, const float* b, size_t count, float* out);
  void (*add_scaled)(const float* values, float factor, size_t count, float* totals);
  void (*scale)(const float* values, float factor, size_t count, float* out);
  void (*silu_multiply)(const float* gate, const float* up, size_t count, float* out);
  void (*sigmoid_multiply)(const float* logits, const float* values, size_t count, float* out);
  void (*relu2_multiply)(const float* gate, const float* up, size_t count, float* out);
  // Turns each pair (values[i], values[i + pairs]) by the angle of that cosine and sine.
  void (*rotate)(float* values, const float* cosines, const float* sines, size_t pairs);
  float (*dot)(const float* a, const float* b, size_t count);
  float (*log_sum_exp)(const float* values, size_t count);

  Peaks peaks;
};

// The tables that this CPU can run, fastest first.
std::vector<const Kernels*> supported();
// The table of that name, or the fastest for an empty one. Throws if this CPU cannot run it.
const Kernels& select(std::string_view name);

}  // namespace lathe::kernels
