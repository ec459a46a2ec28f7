#include "convert/ternary.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/half.h"
#include "formats/ternary.h"
#include "formats/ternary_tensor.h"
#include "models/declare/ternary.h"

namespace lathe::convert {
namespace {

bool is_stored_ternary(const SourceTensor& tensor) {
  return tensor.weight.is_master || (tensor.origin != nullptr && is_ternary(tensor.origin->type));
}

// The one magnitude that a group's weights have, apart from zero.
float group_scale(const SourceTensor& tensor, const float* weights) {
  float scale = 0;
  for (size_t i = 0; i < kTritGroup; ++i) scale = std::max(scale, std::abs(weights[i]));
  size_t fitting = 0;
  for (size_t i = 0; i < kTritGroup; ++i) {
    fitting +=
        static_cast<size_t>(weights[i] == 0) | static_cast<size_t>(std::abs(weights[i]) == scale);
  }
  if (fitting == kTritGroup && std::isfinite(scale)) return scale;
  if (!std::all_of(weights, weights + kTritGroup, [](float w) { return std::isfinite(w); })) {
    fail("{} holds NaN or infinity; the model is damaged, so fetch or save it again",
         tensor.subject());
  }
  fail(
      "{} is not ternary, and rounding it would ruin the model; a model must be trained to be "
      "ternary, so distil it first, or use --type q4_k_m",
      tensor.subject());
}

// The scale that two parts of a matrix share. A part that is all zeros has none of its own.
float shared_scale(const SourceTensor& tensor, BlockType type, float a, float b) {
  if (a == 0 || b == 0 || a == b) return std::max(a, b);
  fail("{} has the scales {} and {} within {}; use {}", tensor.subject(), a, b,
       type == kI2sType ? "one matrix, and I2_S holds one" : "one block of 256 weights",
       type == kI2sType ? "--type tq2_0" : "--type f16 or q8_0");
}

// Finds the trits of some weights, and returns the scale that they share.
float find_trits(const SourceTensor& tensor, BlockType type, std::span<const float> weights,
                 std::span<int8_t> trits) {
  float scale = 0;
  for (size_t at = 0; at < weights.size(); at += kTritGroup) {
    scale = shared_scale(tensor, type, scale, group_scale(tensor, &weights[at]));
  }
  round_to_trits(weights, scale == 0 ? 1 : scale, trits);
  return scale;
}

void require_half_range(const SourceTensor& tensor, BlockType type, float scale) {
  if (scale == 0 || (scale <= kLargestHalf && float_to_half(scale) != 0)) return;
  fail("{} has the scale {}, which the f16 of {} cannot hold; use --type i2_s", tensor.subject(),
       scale, block_info(type).name);
}

void check_before_writing(const SourceTensor& tensor, BlockType type) {
  if (tensor.weight.update != nullptr) {
    fail("{} would not be ternary with the adapter merged; give --lora when you run the model",
         tensor.subject());
  }
  const size_t columns = tensor.columns();
  if (!tensor.weight.is_master && columns >= kTritGroup) {
    std::vector<float> row(columns);
    tensor.read(0, row);
    group_scale(tensor, row.data());
  }
  const BlockInfo& info = block_info(type);
  if (columns % info.weights == 0) return;
  fail("{} has rows of {} weights, but {} needs a multiple of {}; use --type {}", tensor.subject(),
       columns, info.name, info.weights, columns % kTritGroup == 0 ? "i2_s" : "f16");
}

}  // namespace

std::vector<TensorDescription> describe_ternary_output(const Mix& mix,
                                                       std::span<const SourceTensor> tensors,
                                                       size_t layers) {
  const bool is_trained = std::any_of(tensors.begin(), tensors.end(), [](const SourceTensor& each) {
    return each.weight.per_token_inputs && is_stored_ternary(each);
  });
  std::vector<TensorDescription> descriptions;
  for (const SourceTensor& tensor : tensors) {
    BlockType type = BlockType::F32;
    if (tensor.shape.size() >= 2 && !tensor.keeps_floats) {
      // Training may have left a prediction head, or some of the blocks' matrices, as floats.
      const bool is_in_a_block = Name{tensor.name, ""}.layer().value_or(layers) < layers;
      const bool takes_trits = is_stored_ternary(tensor) || (!is_trained && is_in_a_block);
      type = takes_trits ? mix.usual : tensor.origin->type;
      if (takes_trits) check_before_writing(tensor, type);
    }
    descriptions.push_back({tensor.name, type, tensor.shape});
  }
  return descriptions;
}

void record_ternary_inputs(const Mix& mix, std::span<const SourceTensor> tensors, Metadata& keys) {
  bool per_token = false;
  for (const SourceTensor& tensor : tensors) {
    per_token = per_token || tensor.weight.per_token_inputs;
    if (is_ternary(mix.usual) || !tensor.weight.per_token_inputs || !is_stored_ternary(tensor))
      continue;
    fail(
        "{} is ternary: {} would make it larger, and lose the arithmetic that it was trained with; "
        "use i2_s, tq2_0 or tq1_0",
        tensor.subject(), mix.name);
  }
  if (!is_ternary(mix.usual)) return;
  keys.set(fmt::format("{}.{}", keys.text("general.architecture").value(), kPerTokenInputsKey),
           per_token);
}

void stream_ternary(ThreadPool& pool, const SourceTensor& tensor, BlockType type,
                    const ByteSink& sink) {
  constexpr size_t kPieceRows = 8;  // even, so that a piece is whole blocks of I2_S
  const bool is_i2s = type == kI2sType;
  const size_t stride = row_bytes(type, tensor.columns());
  const float masters = tensor.weight.is_master ? master_scale(pool, *tensor.origin) : 0;
  std::vector<std::byte> bytes(tensor_bytes(type, tensor.shape, tensor.subject()));
  std::vector<float> piece_scales(divide_up(tensor.rows(), kPieceRows));

  pool.for_each(piece_scales.size(), [&](size_t piece, size_t /*thread*/) {
    const size_t first = piece * kPieceRows;
    const size_t rows = std::min(kPieceRows, tensor.rows() - first);
    std::vector<float> weights(rows * tensor.columns());
    tensor.read(first, weights);
    std::vector<int8_t> trits(weights.size());
    const size_t span = is_i2s ? weights.size() : kTritBlock;
    std::vector<float> scales(weights.size() / span, masters);
    if (tensor.weight.is_master) round_to_trits(weights, masters, trits);
    for (size_t i = 0; i < scales.size(); ++i) {
      if (!tensor.weight.is_master) {
        scales[i] = find_trits(tensor, type, std::span(weights).subspan(i * span, span),
                               std::span(trits).subspan(i * span, span));
      }
      if (!is_i2s) require_half_range(tensor, type, scales[i]);
    }
    encode_trits(type, trits, scales, std::span(bytes).subspan(first * stride, rows * stride));
    piece_scales[piece] = scales.front();
  });

  if (is_i2s) {
    float scale = 0;
    for (const float each : piece_scales) scale = shared_scale(tensor, type, scale, each);
    std::memcpy(&bytes[bytes.size() - kI2sTrailerBytes], &scale, sizeof scale);
  }
  sink(bytes);
}

}  // namespace lathe::convert
