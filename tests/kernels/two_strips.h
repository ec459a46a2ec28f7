#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "base/memory.h"
#include "device/cpu/kernels/kernels.h"

namespace lathe::test {

enum class Held { kPacked, kExpanded, kAsStored };

// Two chunks and, where blocks allow, a part of a third.
inline size_t awkward_columns(const BlockInfo& info) { return 512 + info.weights * 3 % 256; }

// [token][row], for rows that fill whole strips and at most a tile.
inline std::vector<float> multiply_rows(const kernels::Kernels& table,
                                        const kernels::MatrixKernel& compact, size_t rows,
                                        std::span<const std::byte> weights,
                                        std::span<const float> inputs, size_t columns,
                                        Held held = Held::kPacked) {
  using kernels::kTileRows;
  const kernels::MatrixKernel& kernel = held == Held::kExpanded ? *compact.expanded : compact;
  const size_t tokens = inputs.size() / columns;
  const size_t stored_bytes = weights.size() / rows;
  const size_t held_bytes =
      held == Held::kExpanded ? columns / 256 * compact.expanded_block_bytes : stored_bytes;
  Scratch<std::byte> packed;
  packed.reserve(rows * held_bytes);
  for (size_t row = 0; row < rows; row += table.strip_rows) {
    kernel.pack(&weights[row * stored_bytes], stored_bytes, packed.data() + row * held_bytes);
  }
  Scratch<std::byte> prepared;
  const kernels::PreparedInput input{
      prepared.reserve(kernel.input->bytes_per_token(columns) * tokens), columns, tokens};
  for (size_t token = 0; token < tokens; ++token) {
    kernel.input->prepare(&inputs[token * columns], token, input);
  }
  std::vector<float> tile(tokens * kTileRows, NAN);
  const bool packs = held != Held::kAsStored;
  kernel.multiply({packs ? packed.data() : weights.data(), rows / table.strip_rows, packs}, input,
                  0, tokens, tile.data());
  std::vector<float> results;
  for (size_t token = 0; token < tokens; ++token) {
    std::copy_n(&tile[token * kTileRows], rows, std::back_inserter(results));
  }
  return results;
}

inline std::vector<float> multiply_two_strips(const kernels::Kernels& table,
                                              const kernels::MatrixKernel& kernel,
                                              std::span<const std::byte> weights,
                                              std::span<const float> inputs, size_t columns,
                                              Held held = Held::kPacked) {
  return multiply_rows(table, kernel, 2 * table.strip_rows, weights, inputs, columns, held);
}

}  // namespace lathe::test
