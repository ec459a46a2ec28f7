#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "formats/block_type.h"
#include "formats/cache_format.h"

// The arguments of each kernel. All pointers are to a card's memory.
namespace lathe::cuda {

struct View {
  float* data = nullptr;
  uint32_t count = 0;
  uint32_t width = 0;
  size_t stride = 0;
};

// ---- Rows

enum class Formula : uint8_t {
  kClear,
  kCopy,
  kAdd,
  kMultiply,
  kGeluTanh,
  kGeluExact,
  kSoftCap,        // by `constant`
  kClamp,          // `other`, from `constant` to `most`
  kSiluOfScaled,   // silu(x * constant)
  kShareOfScaled,  // 2 sigmoid(x * constant)
  kTimesSigmoid,   // x * sigmoid(other)
  kSiluTimes,      // silu(x) * other
  kSigmoidTimes,   // sigmoid(x) * other
  kBlend,          // with `third`, by sigmoid(other)
};

// Changes each value x of `rows`. If `other` is narrower, each of its values serves a run of them.
struct Transform {
  Formula formula;
  View rows;
  View other = {};
  View third = {};
  float constant = 0;
  float most = 0;
};

struct Move {
  uint32_t from;
  uint32_t to;
  float weight;
};

struct MoveRows {
  View from;
  View to;
  const Move* moves;
  uint32_t count;
  bool adds;
  bool in_any_order;
};

// A layer norm if it has a bias, and otherwise an RMS norm. Absent without a gain.
struct Gain {
  const float* gain = nullptr;
  const float* bias = nullptr;
  uint32_t size = 0;
  float epsilon = 0;
};

// Normalises the first `slices` runs of a row, whose gains lie `gain_stride` apart.
struct Normalize {
  Gain norm;
  View from;
  View to;
  uint32_t slices = 1;
  size_t gain_stride = 0;
};

// See `Device` for these four.
struct GateRows {
  View rows;
  const float* weights;
  float bias;
  View out;
};

struct LimitHeads {
  View rows;
  uint32_t head_size;
  float limit;
  float epsilon;
};

// Where a row lies in one group of the cache.
struct Location {
  std::byte* const* pages;  // its loop's part of each page of its sequence
  uint32_t page_count;
  uint32_t position;
};

struct WriteAngles {
  const float* frequencies;
  float magnitude;
  const uint32_t* positions;
  bool by_pair;  // each pair of a row has a position of its own
  View out;
};

struct TurnHeads {
  View rows;
  View angles;
  Gain norm;
  uint32_t head_size;
  uint32_t first_channel;
  bool pairs_neighbours;
  bool undoes;
};

// ---- Products

constexpr uint32_t kStripRows = 32;
constexpr uint32_t kChunkColumns = 256;
// Rows of floats are padded with zeros to a multiple of this.
constexpr uint32_t kFloatBlock = 32;
// The two row forms of formats/ternary.h.
constexpr BlockType kPlainTrits{36};
constexpr BlockType kScaledTrits = BlockType::TQ2_0;

// Transposes the blocks of each `kStripRows` rows field by field, so that a warp reads one field of
// all those rows at once. The strips keep their size, apart from the padding of floats.
struct PackStrips {
  BlockType type;
  const std::byte* rows;
  size_t row_bytes;
  uint32_t columns;
  uint32_t strips;
  std::byte* out;
};

// One token's share of a chunk of columns, rounded to 8 bits as on the CPU.
struct alignas(16) InputChunk {
  uint32_t codes[kChunkColumns / 4];
  float scales[kChunkColumns / 32];
  float sums_of_32[kChunkColumns / 32];
  float sums_of_16[kChunkColumns / 16];
};

// How many inputs share a scale, or else one of these.
constexpr uint32_t kUnrounded = 0;
constexpr uint32_t kWholeRow = UINT32_MAX;

// Gives each of `slices` equal parts of each row its chunks, or as many chunks of floats. They
// cover its first `columns` values, and are padded with zeros.
struct PrepareInputs {
  View rows;
  Gain norm;
  uint32_t slices;
  uint32_t columns;
  uint32_t span;
  std::byte* out;
  float* row_scales;  // for `kWholeRow`, whose chunks have scales of 1
};

// See formats/rotation.h. Each value of `to` starts as the one at its source, times its factor.
struct RotateInputs {
  View from;
  View to;
  uint32_t slices;
  uint32_t columns;
  const uint32_t* sources;
  const float* factors;
  uint32_t block;
};

// Some of the visits that rows pay to one matrix of a stack.
struct VisitTile {
  uint32_t matrix;
  uint32_t first;
  uint32_t count;
};

// The most visits in a tile. The first two are multiplied with `dp4a`, and the last with `mma`.
constexpr uint32_t kSingleTile = 1;
constexpr uint32_t kSmallTile = 4;
constexpr uint32_t kLargeTile = 64;

// What becomes of a value of `out`. With an activation it is the gate, and the product is the rest.
enum class Outcome : uint8_t {
  kReplaced,
  kAdded,
  kSilu,
  kRelu2,
  kGeluTanh,
  kShiftedSwish,
  kCappedSilu
};

// A visit's result is ((sum * its input's row scale) * its matrix's scale + addend) + bias.
struct Target {
  const std::byte* strips;
  uint32_t outputs;
  const float* scales;  // by matrix; this and the next two may be null
  const float* addends;
  const float* bias;
  View out;  // each row has a slice for each of `Multiply::slices` visits
  Outcome outcome;
  float limit;                          // of an activation
  const uint32_t* bias_rows = nullptr;  // by visit, if `bias` has a row for each expert
  float gate_cap = 0.0F;  // with a plain 0, GCC 12 cannot initialise an array of these
};

constexpr uint32_t kMostTargets = 4;

// Visit v multiplies input v / `sharing`. Without `tiles`, its matrix is v % `slices`.
struct Multiply {
  BlockType type;
  uint32_t columns;
  const std::byte* inputs;
  const float* row_scales;
  uint32_t tile_size;
  uint32_t sharing = 1;
  uint32_t slices = 1;
  const VisitTile* tiles = nullptr;
  uint32_t tile_count = 0;
  const uint32_t* visits = nullptr;  // that the tiles index
  uint32_t first_matrix = 0;         // of the stack: the one at `Target::strips`
  Target targets[kMostTargets] = {};
  uint32_t target_count = 0;
};

// ---- Experts. A row's visits are consecutive, in the order of their experts' numbers.

struct ChooseExperts {
  View logits;  // are overwritten
  const float* bias;
  float* ranks;  // room for twice as many values as `logits` has
  uint32_t chosen;
  uint32_t groups;  // see `RouterSettings`
  uint32_t chosen_groups;
  bool is_softmax;
  bool is_sigmoid;  // with neither, a score is the root of a softplus
  bool normalises;
  float scale;
  uint32_t* experts;  // by visit
  float* weights;
  const uint32_t* listed;  // if not null, the choice, in the form of `experts`
};

// Lists the visits expert by expert, and cuts them into tiles. Those that are left over are empty.
struct SortVisits {
  const uint32_t* experts;
  uint32_t count;
  uint32_t expert_count;
  uint32_t tile_size;
  uint32_t* counters;  // room for one for each expert
  uint32_t* visits;
  VisitTile* tiles;
  uint32_t tile_count;
};

// Sums each row's weighted results in order, and adds that to `out`.
struct AddVisits {
  const float* results;
  const float* weights;
  uint32_t chosen;
  View out;
};

// ---- Attention

// A stream's part of a page. For each head it has all rows' values, in whole strips, and then any
// scales. A row stands for 2 ^ `group_bits` positions.
struct CachedRows {
  size_t offset = 0;
  CacheType type = CacheType::kF16;
  uint32_t size = 0;  // channels of a head
  uint32_t group_bits = 0;
};

// Rounds and stores one or two sets of rows. A set without data repeats the loop before.
struct StoreRows {
  const Location* locations;
  uint32_t count;
  uint32_t heads;
  View rows[2];
  CachedRows cached[2];
  uint32_t sets;
};

struct MoveFloats {
  const Location* locations;
  View rows;
  size_t offset;
  size_t position_bytes;
  bool stores;
};

constexpr uint32_t kSegment = 128;  // positions of a row's list that are reduced together
constexpr uint32_t kFewQueries = 4;
constexpr uint32_t kManyQueries = 16;

// Queries of one KV head that read one list of positions. They are numbered row by row.
struct QueryTile {
  uint32_t first;
  uint32_t count;
  uint32_t first_segment;
  uint32_t segments;
};

// Attention over some positions, before it is divided by `total`. The mixed values follow it.
struct alignas(16) PartHeader {
  float peak;
  float total;
};

// Both steps of attention. The first leaves `split` parts for each query of each tile: one for each
// segment or, if that is 1, one for all. The second merges them in order, to the same bits.
struct Attention {
  const Location* locations;
  const QueryTile* tiles;
  uint32_t tile_count;
  uint32_t tile_size;
  uint32_t kv_heads;
  uint32_t sharing;  // heads to a KV head
  CachedRows keys;
  CachedRows values;
  uint32_t result_size;  // the leading channels of a value
  View queries;
  float scale;
  uint32_t window;
  const uint32_t* last_seen;  // see `Softmax`; may be null
  View picks;                 // see `Picks`
  uint32_t pick_group;
  // With a ratio, see `Summaries`: a row's list has those, and then its window.
  uint32_t summary_ratio;
  const Location* summary_locations;
  CachedRows summaries;
  View sinks;  // see `Softmax`, as for the next
  View biases;
  std::byte* parts;
  size_t part_bytes;
  uint32_t split;
  View out;
};
struct ReduceSegments : Attention {};
struct MergeParts : Attention {};

// A row that chooses among its first `count` values.
struct Chooser {
  uint32_t row;
  uint32_t count;
};

// See `SparseAttention::pick`. `scores` has a row for each chooser.
struct ScoreIndex {
  const Location* locations;
  const Chooser* choosers;
  CachedRows keys;
  uint32_t heads;
  View queries;
  View weights;
  View scores;
};

// Lists the `wanted` largest of each slice of each row, as `indices_of_largest` does. A slice with
// fewer is filled up with values that lose to all others.
struct FindLargest {
  View values;
  const Chooser* choosers;  // may be null; it counts only values that have no labels
  const uint32_t* labels;   // in the shape of `values`; null for their own indices
  uint32_t slice;
  uint32_t wanted;
  float* kept_values;  // may be null
  uint32_t* kept_labels;
  size_t kept_stride;
  bool keeps_by_chooser;  // a row's results go to its chooser's row
};

// ---- Recurrent state

struct Stop {
  float* slot;
  size_t steps;
};

// One sequence's way through a pass; see `StatePath`.
struct Walk {
  const float* from;  // a slot, or null
  uint32_t replayed;
  uint32_t steps;  // with the replayed ones
  uint32_t first_row;
  uint32_t first_position;  // of step 0
  uint32_t first_stop;
  uint32_t stop_count;
};

// One state's walks. The offsets count floats within a slot.
struct Walks {
  const Walk* walks;
  const Stop* stops;
  uint32_t count;
  uint32_t most_steps;
  size_t offset;
  size_t log_offset;
  size_t log_stride;
  View inputs;
};

struct LogDrafts {
  Walks walks;
};

struct Convolve {
  Walks walks;
  View weights;
  uint32_t dilation;
  bool applies_silu;
  View own_taps;
  View out;
};

// See `DeltaShape`. Here a head's state has a row for each channel of a value.
struct StepDeltaRule {
  Walks walks;
  uint32_t key_heads;
  uint32_t value_heads;
  uint32_t key_size;
  uint32_t value_size;
  size_t head_floats;
  bool is_cyclic;
  bool decays_by_channel;
  float decay_bound;  // 0 for none
  const float* rates;
  const float* bias;
  View results;
};

// The last step of a group of positions.
struct GroupEnd {
  uint32_t walk;
  uint32_t step;
};

// See `SparseAttention::pool`. `ends` has one for each row of `out`.
struct PoolKeys {
  Walks walks;
  const GroupEnd* ends;
  uint32_t group;
  uint32_t overlap;  // earlier positions that a group also covers
  View biases;
  View out;
};

// ---- Residual streams; see `StreamMixing`.

constexpr uint32_t kMostResidualStreams = 16;

struct AverageGated {
  View streams;
  View logits;
  View out;
};

struct MixBalanced {
  View streams;
  float norm_epsilon;
  View affine;
  uint32_t rounds;
  float epsilon;
  View logits;
  View out;
};

struct MixByQuery {
  View streams;
  const float* query;
  View out;
};

struct SpreadOutput {
  View output;
  View weights;
  View streams;
};

struct GateByAgreement {
  View keys;
  View queries;
  View values;
};

using Operation =
    std::variant<Transform, MoveRows, Normalize, GateRows, LimitHeads, WriteAngles, TurnHeads,
                 PackStrips, PrepareInputs, RotateInputs, Multiply, ChooseExperts, SortVisits,
                 AddVisits, StoreRows, MoveFloats, ReduceSegments, MergeParts, ScoreIndex,
                 FindLargest, LogDrafts, Convolve, StepDeltaRule, PoolKeys, AverageGated,
                 MixBalanced, MixByQuery, SpreadOutput, GateByAgreement>;

}  // namespace lathe::cuda
