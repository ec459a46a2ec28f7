#pragma once

#include <span>
#include <vector>

#include "base/json.h"
#include "formats/tensor.h"

// Some folders store experts in small floats, as one tensor of levels and another with a byte of
// scale for each run of them. Neighbouring four-bit levels share a byte.
namespace lathe {

// gpt-oss has MXFP4, in NAME_blocks and NAME_scales.
bool has_mxfp4_experts(const Json& config);
// Inkling may have NAME_scale beside any NAME. That is MXFP8, or with NAME_amax and
// NAME_outer_scale_denominator it is NVFP4.
bool may_have_scaled_experts(const Json& config);

// Until they are joined, tensors of bytes have these types, and shapes that count bytes.
constexpr BlockType kUnjoinedBytes = BlockType::MXFP4;
constexpr BlockType kUnjoinedFloat8 = BlockType::NVFP4;

// These replace each such set by one tensor NAME. MXFP8 becomes BF16, which holds it exactly.
void join_mxfp4_pairs(std::vector<Tensor>& tensors);
void join_scaled_experts(std::vector<Tensor>& tensors);

// What one row of a joined tensor takes in each of its two places.
struct PackedRow {
  size_t level_bytes;
  size_t scales;
};
PackedRow packed_row(const Tensor& tensor);

// Gives a joined tensor's rows as a GGUF has them. They must be within the tensor.
void read_joined_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows);

}  // namespace lathe
