#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "device/cache_layout.h"
#include "device/kv_cache.h"
#include "device/rows.h"
#include "device/weight.h"

namespace lathe {

struct HostRows;
class NgramLookup;
class Recurrence;
class SparseAttention;
class StreamMixing;

// A device has failed for good, and nothing that it holds can be trusted.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

// What a device has loaded or computed. Only that device can look inside, and it must outlive it.
struct Handle {
  virtual ~Handle() = default;
};
struct Norm : Handle {};
struct Linear : Handle {};
struct MatrixStack : Handle {};
struct Experts : Handle {};
struct Routes : Handle {};
struct Embedding : Handle {};
struct Head : Handle {};

struct Buffer : Handle {
  // It starts as zeros, and its contents are lost whenever it has to grow.
  virtual Rows reserve(size_t count, size_t width) = 0;
};

// Where a model's weights are to lie.
struct Placement {
  std::unordered_set<std::string> mapped_tensors;         // are multiplied from their files
  bool locks_memory = false;                              // keeps the others out of swap
  std::unordered_set<std::string> expanded_tensors = {};  // codebook types, looked up on loading
  // Experts that stay in RAM though their layer is on a card. A pass with at least `streamed_rows`
  // copies them there, and any other has the CPU run them.
  std::unordered_set<std::string> host_tensors = {};
  size_t streamed_rows = SIZE_MAX;
};

// Rows to multiply, normalised on the way if there is a norm.
struct Input {
  Rows rows;
  const Norm* norm = nullptr;
};

struct Product {
  const Linear& linear;
  Rows out;
  bool accumulates = false;  // adds to `out`, as a residual connection does
};

// Takes a row of one set of rows to a row of another.
struct RowMove {
  uint32_t from;
  uint32_t to;
  float weight = 1;  // for `add_rows`
};

constexpr float kLengthEpsilon = 1e-6F;  // is added to a length before `limit_heads` divides by it

enum class Gelu { kTanh, kExact };

// How to turn each head of a row by its RoPE angles, which may cover only some channels.
struct HeadTurn {
  size_t head_size;
  const Norm* norm = nullptr;  // of the head's leading channels, applied first
  size_t first_channel = 0;
  // A pair is two neighbouring channels, and not one from each half. The pairs come out apart,
  // which changes no product between vectors that were both turned so.
  bool pairs_neighbours = false;
  bool undoes = false;  // turns back, and puts such pairs together again
};

struct AttentionShape {
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;

  size_t query_width() const { return heads * head_size; }
  size_t kv_width() const { return kv_heads * head_size; }
};

struct CachedHeads {
  AttentionShape shape;
  Stream keys;
  Stream values;
};

struct Softmax {
  float scale;        // of the scores
  size_t window = 0;  // the positions that a row sees, its own included; 0 for all
  // If any, a further logit for each head, which has no value: one row for all, or one for each.
  Rows sinks = {};
  // If not empty, the last position that each row sees, in place of its own. It is no earlier than
  // that, nor than the one of the row before it in its sequence. The window stays where it was.
  std::span<const uint32_t> last_seen = {};
  // If any, each head of each row has an equal slice of these. They are added to its scores for
  // that many positions, of which the last is its own.
  Rows biases = {};
};

// The operations that models are made of, each on a whole batch of rows. They take effect in order.
// Each gives a row the same bits whatever else is in the batch. One thread calls at a time.
class Device {
 public:
  virtual ~Device() = default;

  // Throws `DeviceLost`, as every other call then does. Any thread may call it.
  virtual void check() const {}

  // Loading. The weights' checkpoint may be closed afterwards.
  virtual std::unique_ptr<Norm> load_norm(const NormWeights& weights) = 0;
  virtual std::unique_ptr<Linear> load_linear(const LinearWeights& weights,
                                              const Placement& placement) = 0;
  virtual std::unique_ptr<MatrixStack> load_stack(const WeightStack& stack,
                                                  const Placement& placement) = 0;
  virtual std::unique_ptr<Experts> load_experts(const ExpertWeights& weights,
                                                const Placement& placement) = 0;
  virtual std::unique_ptr<Embedding> load_embedding(const Weight& table) = 0;
  virtual std::unique_ptr<Head> load_head(const Weight& matrix, const Placement& placement) = 0;

  // Memory. `pages` has a count for each group, and may have one of slots after them. A cache that
  // `will_fill` is committed in large pieces.
  virtual std::unique_ptr<Buffer> new_buffer() = 0;
  virtual std::unique_ptr<KvCache> new_cache(const CacheLayout& layout, size_t loops,
                                             std::span<const size_t> pages, bool will_fill) = 0;
  virtual void upload(std::span<const float> values, Rows to) = 0;
  virtual std::vector<float> download(Rows rows) = 0;
  // As `download`, but with no copy where none is needed, and otherwise into `spare`. If `largest`
  // is not 0, all but that many of each row's largest values may be minus infinity.
  virtual HostRows view(Rows rows, Scratch<float>& spare, size_t largest = 0) = 0;

  // Rows. Wherever there are two sets of the same shape, they may be the same.
  virtual void clear(Rows rows) = 0;
  virtual void copy(Rows from, Rows to) = 0;
  virtual void add(Rows from, Rows to) = 0;
  virtual void multiply(Rows from, Rows to) = 0;  // value by value
  // These two work as if move by move.
  virtual void copy_rows(Rows from, std::span<const RowMove> moves, Rows to) = 0;
  virtual void add_rows(Rows from, std::span<const RowMove> moves, Rows to) = 0;
  virtual void scale(Rows rows, std::span<const float> factor_by_row) = 0;
  virtual void normalize(const Norm& norm, Rows from, Rows to) = 0;
  virtual void gelu(Gelu form, Rows rows) = 0;
  // x = cap * tanh(x / cap).
  virtual void soft_cap(Rows rows, float cap) = 0;
  // Shortens each head of `rows` that is longer than `limit` to that length.
  virtual void limit_heads(Rows rows, size_t head_size, float limit) = 0;
  virtual void clamp(Rows from, float least, float most, Rows to) = 0;
  // Gives each row one value: sigmoid(row . weights + bias), where `weights` is one row.
  virtual void gate(Rows rows, Rows weights, float bias, Rows out) = 0;
  // Multiplies each head of `rows` by the sigmoid of its logit. A head may be one channel.
  virtual void gate_heads(Rows rows, Rows logits) = 0;
  // Each head of `rows` becomes s * itself + (1 - s) * that of `others`, for s = sigmoid(its
  // logit).
  virtual void blend_heads(Rows rows, Rows others, Rows logits) = 0;

  // Products.
  // Multiplies the update of each weight that an adapter changes, until the next call. At first it
  // is 1, and at 0 the results have the bits of the weights alone.
  virtual void scale_adapter(float scale) = 0;
  // A row gets its token's embedding times `scale`, or else its part of `activations` as it is.
  virtual void embed(const Embedding& table, std::span<const Row> rows,
                     std::span<const float> activations, float scale, Rows out) = 0;
  // Multiplies one input by up to four matrices.
  virtual void project(const Input& input, std::initializer_list<Product> products) = 0;
  // out = activation(gate * input) * (up * input).
  virtual void project_gated(const Input& input, const Linear& gate, const Linear& up,
                             GatedActivation activation, Rows out) = 0;
  // Both have one equal slice of a row for each matrix. Multiplies the start of each slice of
  // `input` by its matrix, into the start of the same slice of `out`.
  virtual void project_heads(const MatrixStack& matrices, Rows input, Rows out) = 0;
  // Chooses each row's experts, and starts fetching them: do other work before `add_experts`.
  // Experts that are listed by token need `rows`.
  virtual std::unique_ptr<Routes> route(Experts& experts, Rows inputs,
                                        std::span<const Row> rows = {}) = 0;
  // Adds each row's weighted experts to `out`, in the order of their numbers.
  virtual void add_experts(const Experts& experts, const Routes& routes, Rows inputs, Rows out) = 0;
  // If `likeliest` is not 0, only that many of each row's largest logits are wanted, and any of the
  // others may be minus infinity.
  virtual void read_out(Head& head, const Input& input, size_t likeliest, Rows logits) = 0;

  // Attention.
  // For each row, the cosines of its position times each of `frequencies`, and then the sines.
  // `positions` has one for each row, or else one for each frequency of each row.
  virtual void rope_angles(Rows frequencies, float magnitude, std::span<const uint32_t> positions,
                           Rows out) = 0;
  // With `angles` of width 0, it only normalises.
  virtual void rotate(Rows rows, const HeadTurn& turn, Rows angles) = 0;
  virtual void store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                           Rows values) = 0;
  // Gives each place the keys and values that its position had one loop earlier.
  virtual void repeat_last_loop(const CachedHeads& cached, const Places& places) = 0;
  // Causal grouped-query attention, once every row has been stored. `out` may be `queries`.
  virtual void attend(const CachedHeads& cached, const Places& places, const Softmax& softmax,
                      Rows queries, Rows out) = 0;

  // For a stream with one vector of floats for each position.
  virtual void store_floats(const Stream& stream, const Places& places, Rows rows) = 0;
  virtual void load_floats(const Stream& stream, const Places& places, Rows out) = 0;

  // Operations that only some families need.
  virtual StreamMixing& stream_mixing() = 0;
  virtual NgramLookup& ngrams() = 0;
  virtual Recurrence& recurrence() = 0;
  virtual SparseAttention& sparse() = 0;
};

// Values that stay on a device, as rows of that width or else as one.
struct Constant {
  Constant(Device& device, std::span<const float> values, size_t width = 0)
      : memory(device.new_buffer()) {
    if (values.empty()) return;
    rows = memory->reserve(1, values.size()).reshaped(width == 0 ? values.size() : width);
    device.upload(values, rows);
  }

  std::unique_ptr<Buffer> memory;
  Rows rows;
};

}  // namespace lathe
