#pragma once

#include "device/cuda/kernels/block_types.h"

// What the kernels of a product share: which rows and visits a block has, the float steps, and what
// becomes of a total.
namespace lathe::cuda {

// The part of a product that a block computes: `kStrips` strips of one target by one tile.
template <class Type, uint32_t kStrips>
struct Assignment {
  static constexpr uint32_t kRows = kStrips * kStripRows;
  static constexpr size_t kInputBytes =
      Type::kSumming == Summing::kFloats ? kChunkColumns * sizeof(float) : sizeof(InputChunk);

  // Blocks that read the same weights are neighbours, and so find them in the cache.
  static Grid grid(const Multiply& job) {
    Grid grid{job.tile_count, 0};
    if (job.tiles == nullptr) grid.x = job.slices * pieces(job.targets[0].out.count, job.tile_size);
    for (uint32_t i = 0; i < job.target_count; ++i) grid.y += pieces(job.targets[i].outputs, kRows);
    return grid;
  }

  LATHE_ON_CARD explicit Assignment(const Multiply& of) : job(of), target(of.targets) {
    uint32_t piece = block_y();
    for (; piece >= pieces(target->outputs, kRows); ++target)
      piece -= pieces(target->outputs, kRows);
    first_row = piece * kRows;
    if (job.tiles != nullptr) {
      tile = job.tiles[block_x()];
    } else {
      const uint32_t first = block_x() / job.slices * job.tile_size;
      tile = {block_x() % job.slices, first, lesser(job.tile_size, target->out.count - first)};
    }
  }

  // Past the tile's end, its last one stands in.
  LATHE_ON_CARD uint32_t visit(uint32_t member) const {
    const uint32_t index = tile.first + lesser(member, tile.count - 1);
    return job.tiles != nullptr ? job.visits[index] : index * job.slices + tile.matrix;
  }
  LATHE_ON_CARD const std::byte* input(uint32_t member) const {
    const size_t chunks = pieces(job.columns, kChunkColumns);
    return job.inputs + visit(member) / job.sharing * chunks * kInputBytes;
  }

  // Likewise past the matrix's end.
  LATHE_ON_CARD const std::byte* strip(uint32_t own) const {
    const uint32_t strips = pieces(target->outputs, kStripRows);
    const size_t index = size_t{tile.matrix - job.first_matrix} * strips +
                         lesser(first_row / kStripRows + own, strips - 1);
    return target->strips + index * strip_bytes<Type>(job.columns);
  }

  // The block of this lane's row that has a run. Past the row's end the last block stands in, and
  // meets inputs of zero.
  LATHE_ON_CARD Fields block_of(const std::byte* of_strip, uint32_t run) const {
    const uint32_t block =
        lesser(run / (Type::kWeights / 32), pieces(job.columns, Type::kWeights) - 1);
    return {of_strip + size_t{block} * Type::kBytes * kStripRows, lane_index()};
  }

  // Has a warp start fetching the blocks of some runs, as far as they exist.
  LATHE_ON_CARD void prefetch_runs(const std::byte* of_strip, uint32_t first,
                                   uint32_t count) const {
    constexpr uint32_t kLine = 128;
    const size_t end = strip_bytes<Type>(lesser(32 * (first + count), job.columns));
    LATHE_ROLLED
    for (size_t at = strip_bytes<Type>(32 * first) + lane_index() * kLine; at < end;
         at += kWarp * kLine)
      prefetch(of_strip + at);
  }

  LATHE_ON_CARD static float activated(const Target& to, float gate, float up) {
    if (to.outcome == Outcome::kCappedSilu)
      return soft_cap(gate, to.gate_cap) / (1 + exponential(-gate)) * soft_cap(up, to.limit);
    gate = to.limit < gate ? to.limit : gate;
    up = to.limit < up ? to.limit : up;
    up = up < -to.limit ? -to.limit : up;
    if (to.outcome == Outcome::kRelu2) return greater(0.0F, gate) * greater(0.0F, gate) * up;
    if (to.outcome == Outcome::kShiftedSwish)
      return gate / (1 + exponential(-(gate * 1.702F))) * (up + 1);
    return (to.outcome == Outcome::kSilu ? silu(gate) : gelu_tanh(gate)) * up;
  }

  LATHE_ON_CARD void finish(uint32_t own_row, uint32_t member, float total) const {
    const uint32_t row = first_row + own_row;
    const Target& to = *target;
    if (row >= to.outputs || member >= tile.count) return;
    const size_t own = visit(member);
    if (job.row_scales != nullptr) total *= job.row_scales[visit(member) / job.sharing];
    if (to.scales != nullptr) total *= to.scales[tile.matrix];
    if (to.addends != nullptr) total += to.addends[own * to.outputs + row];
    if (to.bias != nullptr)
      total += to.bias[to.bias_rows == nullptr ? row : to.bias_rows[own] * to.outputs + row];
    float& out = row_of(
        to.out,
        visit(member) / job.slices)[visit(member) % job.slices * (to.out.width / job.slices) + row];
    if (to.outcome == Outcome::kReplaced) {
      out = total;
    } else {
      out = to.outcome == Outcome::kAdded ? out + total : activated(to, out, total);
    }
  }

  const Multiply& job;
  const Target* target;
  uint32_t first_row;
  VisitTile tile;
};

// An integer sum starts from this. It is then a float's bits, which spares the slow conversion.
constexpr int32_t kDotStart = kRoundingBits;

// Adds a group's product to the sum of its term. Whole numbers stay exact in it.
template <class Type>
LATHE_ON_CARD float add_group(float sum, int32_t biased_dot, float scale, float offset,
                              float input_scale, float input_sum) {
  const float dot = float_of_bits(biased_dot) - kRoundingBias;
  if (Type::kSumming == Summing::kIntegers) return sum + dot;
  const bool by_run = Type::kSumming == Summing::kScaleByRun;
  sum = fmaf(dot, by_run ? scale * input_scale : scale, sum);
  return Type::kHasOffsets ? fmaf(offset, by_run ? input_sum * input_scale : input_sum, sum) : sum;
}

// What a term's sum is multiplied by as it joins the total.
template <class Type>
LATHE_ON_CARD float term_factor(float scale, float input_scale) {
  if (Type::kSumming == Summing::kIntegers) return scale * input_scale;
  return Type::kSumming == Summing::kScaleByChunk ? input_scale : 1;
}

// Of a group's codes; `group` counts within the chunk.
template <class Type>
LATHE_ON_CARD float input_sum(const InputChunk& chunk, uint32_t group) {
  if (!Type::kHasOffsets) return 0;
  return Type::kGroup == 32 ? chunk.sums_of_32[group] : chunk.sums_of_16[group];
}

}  // namespace lathe::cuda
