#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "device/cpu/compute.h"
#include "device/device.h"
#include "device/weight.h"

namespace lathe {

// Some strips by some tokens: at most `kernels::kTileRows` outputs.
struct Tile {
  // Enough tokens to make unpacking the weights a small part of the work, and few enough for the
  // sums to stay in the second-level cache.
  static constexpr size_t kTokens = 264;
  static constexpr size_t kFloats = kernels::kTileRows * kTokens;

  size_t first_strip;
  size_t strips;
  size_t first_output;
  size_t outputs;  // without the last strip's padding
  size_t first_token;
  size_t tokens;
};

// One matrix, or several of one shape and type: repacked without loss for the kernels, or else left
// in their files. The results are the same.
class Matrices final : public MatrixStack {
 public:
  Matrices(Compute& compute, std::span<const Weight> weights, const Placement& placement);
  Matrices(Compute& compute, const WeightStack& stack, const Placement& placement);

  size_t count() const { return count_; }
  size_t inputs() const { return inputs_; }
  size_t outputs() const { return outputs_; }
  size_t strips() const { return strip_count_; }
  const kernels::InputKernel* input_kernel() const { return kernel_.input; }
  bool shares_input_with(const Matrices& other) const {
    return kernel_.input == other.kernel_.input && rotation_ == other.rotation_;
  }
  // Puts one token's values in the form that `multiply` takes. `scratch` has room for as many.
  void prepare(const float* values, size_t token, const kernels::PreparedInput& input,
               float* scratch) const;
  bool is_mapped() const { return !stored_.empty(); }
  bool is_packed() const { return is_packed_; }
  // As `MatrixSource::read`, for whole strips that are not packed.
  void read_rows(size_t matrix, size_t first, std::span<std::byte> rows) const;
  // Of multiplying that many tokens in all, spread over that many of the matrices.
  Work work(size_t tokens, size_t matrices = 1) const {
    const auto bytes = static_cast<double>(matrices * strip_count_ * strip_bytes_);
    const auto multiply_adds = static_cast<double>(tokens * inputs_ * outputs_);
    const bool holds_floats = strip_bytes_ >= 2 * inputs_ * strip_rows_;
    return holds_floats ? Work{bytes, 0, multiply_adds} : Work{bytes, multiply_adds, 0};
  }

  // Each NUMA node holds the same run of strips of every matrix, so that the nodes have equal work
  // whichever experts are picked. These are the runs' first strips, and then `strips()`.
  std::span<const size_t> node_bounds() const { return node_bounds_; }
  const std::byte* strip_data(size_t matrix, size_t strip) const;

  // Has the system start reading a matrix that is mapped.
  void read_ahead(size_t matrix) const;

  // Calls `body(tile)` for the tiles that cover those strips.
  template <class Body>
  void for_tiles(size_t begin, size_t end, size_t tokens, const Body& body) const {
    const size_t most = kernels::kTileRows / strip_rows_;
    for (size_t strip = begin, strips = 0; strip < end; strip += strips) {
      strips = std::min({most, end - strip, *end_of_run(strip) - strip});
      const size_t outputs = std::min(strips * strip_rows_, outputs_ - strip * strip_rows_);
      for (size_t token = 0; token < tokens; token += Tile::kTokens) {
        body(Tile{strip, strips, strip * strip_rows_, outputs, token,
                  std::min(Tile::kTokens, tokens - token)});
      }
    }
  }

  // Writes a tile's results with a stride of `kernels::kTileRows`. For `next`, see
  // `kernels::Strips`.
  void multiply(const kernels::Kernels& kernels, size_t matrix, const kernels::PreparedInput& input,
                const Tile& tile, float* out, const std::byte* next = nullptr) const;

 private:
  const size_t* end_of_run(size_t strip) const {
    return &*std::upper_bound(node_bounds_.begin(), node_bounds_.end(), strip);
  }
  size_t packed_offset(size_t matrix, size_t strip) const;

  size_t count_;
  size_t inputs_;
  size_t outputs_;
  size_t strip_rows_;
  size_t strip_count_;
  std::vector<size_t> node_bounds_;
  size_t strip_bytes_;
  bool is_packed_;
  kernels::MatrixKernel kernel_;
  std::vector<float> scales_;
  std::shared_ptr<const Rotation> rotation_;
  // One allocation for all: Linux allows a process 65,530 mappings, and GLM-5.2 has 57,600 of
  // these.
  LazyMemory packed_;
  std::vector<Tensor> stored_;
};

}  // namespace lathe
