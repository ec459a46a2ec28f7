#pragma once

#include <cstddef>
#include <span>

#include "formats/block_type.h"

namespace lathe {

// The index of the first weight that is not finite or is too large, or else `weights.size()`.
// Scales are half-precision floats, so only F32 and BF16 go past `kLargestHalf`.
size_t find_unencodable(BlockType type, std::span<const float> weights);

// What the search for a block's scales should spare, and how hard it should look.
struct Emphasis {
  // Empty, or for each column how much its squared error counts: positive, and about 1 as a rule.
  std::span<const float> importance = {};
  bool thorough = false;  // several times as slow
};

// Encodes whole rows of encodable weights as a float type, Q4_0 to Q8_0, or Q3_K to Q6_K. A block's
// bytes do not depend on its neighbours.
void encode_blocks(BlockType type, std::span<const float> weights, const Emphasis& emphasis,
                   std::span<std::byte> blocks);

}  // namespace lathe
