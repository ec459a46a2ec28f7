#pragma once

#include <span>
#include <vector>

#include "base/json.h"
#include "formats/tensor.h"

// A folder has an MXFP4 tensor as two of bytes: NAME_scales with each block's exponent, and
// NAME_blocks with its levels, of which neighbours share a byte.
namespace lathe {

bool has_mxfp4_experts(const Json& config);

// Replaces each such pair, as `read_safetensors` leaves it, by one tensor NAME.
void join_mxfp4_pairs(std::vector<Tensor>& tensors);

// Gives a joined tensor's rows as a GGUF's blocks. They must be within the tensor.
void read_mxfp4_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows);

}  // namespace lathe
