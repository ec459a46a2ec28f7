#include "formats/packed_folders.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/half.h"
#include "base/json_members.h"

namespace lathe {
namespace {

constexpr std::string_view kLevelsSuffix = "_blocks";
constexpr std::string_view kExponentsSuffix = "_scales";
constexpr size_t kMxfp4LevelBytes = 16;  // of a block

// A row's levels may have a dimension for its blocks, or none.
bool is_mxfp4_pair(const Tensor& levels, const Tensor& exponents) {
  const std::vector<size_t>& shape = exponents.shape;
  return shape.size() >= 2 && levels.shape.size() >= shape.size() &&
         std::equal(shape.begin(), shape.end() - 1, levels.shape.begin()) && exponents.bytes > 0 &&
         levels.bytes == kMxfp4LevelBytes * exponents.bytes;
}

// Levels and scales, and for NVFP4 the two parts of each matrix's factor.
struct ScaledSet {
  const Tensor* levels;
  const Tensor* scales;
  const Tensor* peaks;
  const Tensor* divisor;
};

[[noreturn]] void refuse_unmatched(const Tensor& tensor) {
  fail(
      "{}: tensor {:.200} holds bytes, but is not part of a matching set of NVFP4 or MXFP8 weights "
      "and scales; fetch or save the model again",
      tensor.file->path().string(), tensor.name);
}

std::vector<float> matrix_factors(const ScaledSet& set) {
  const size_t count = set.levels->shape[0];
  if (set.divisor == nullptr || set.peaks->type != BlockType::F32 ||
      set.divisor->type != BlockType::F32 || set.peaks->bytes != count * sizeof(float) ||
      set.divisor->bytes != sizeof(float))
    refuse_unmatched(*set.levels);
  std::vector<float> factors(count);
  float divisor = 0;
  set.peaks->decode_rows(0, factors);
  set.divisor->decode_rows(0, {&divisor, 1});
  for (float& factor : factors) {
    if (std::isfinite(factor /= divisor)) continue;
    fail("{} is damaged: the factors of tensor {:.200} are not finite; download it again",
         set.peaks->file->path().string(), set.levels->name);
  }
  return factors;
}

Tensor join_scaled(const ScaledSet& set) {
  const bool is_nvfp4 = set.peaks != nullptr;
  Tensor whole = *set.levels;
  if (whole.type != (is_nvfp4 ? kUnjoinedBytes : kUnjoinedFloat8) || whole.shape.size() != 3 ||
      set.scales->type != (is_nvfp4 ? kUnjoinedFloat8 : kUnjoinedBytes) || whole.bytes == 0)
    refuse_unmatched(whole);
  whole.type = is_nvfp4 ? BlockType::NVFP4 : BlockType::BF16;
  whole.shape.back() *= is_nvfp4 ? 2 : 1;
  whole.bytes = tensor_bytes(whole.type, whole.shape, "tensor " + whole.name);
  const PackedRow row = packed_row(whole);
  if (set.scales->shape != std::vector{whole.shape[0], whole.shape[1], row.scales} ||
      set.levels->columns() != row.level_bytes)
    refuse_unmatched(*set.levels);
  whole.scale_file = set.scales->file;
  whole.scale_offset = set.scales->offset;
  if (is_nvfp4) whole.matrix_scales = matrix_factors(set);
  return whole;
}

// In a GGUF's block, a byte holds one level from each half of a run.
std::byte* interleave_halves(std::span<const std::byte> pairs, std::byte* out) {
  constexpr std::byte kLow{0x0F};
  const size_t half = pairs.size() / 2;
  for (size_t i = 0; i < half; ++i) {
    *out++ = (pairs[i] & kLow) | pairs[half + i] << 4;
    *out++ = pairs[i] >> 4 | (pairs[half + i] & ~kLow);
  }
  return out;
}

// E4M3, times 2 ^ (exponent - 127).
uint16_t scaled_float8(std::byte level, std::byte exponent) {
  const auto bits = std::to_integer<int>(level);
  if (bits % 128 == 127 || exponent == std::byte{255}) return float_to_bfloat(NAN);
  const int power = bits / 8 % 16;
  const auto significand = static_cast<float>(power == 0 ? 2 * (bits % 8) : 8 + bits % 8);
  return float_to_bfloat(std::ldexp(bits < 128 ? significand : -significand,
                                    power + std::to_integer<int>(exponent) - 137));
}

}  // namespace

bool may_have_scaled_experts(const Json& config) {
  return text_in(config, "model_type").starts_with("inkling2_loop");
}

// transformers stores no other family's weights in this way.
bool has_mxfp4_experts(const Json& config) {
  return text_in(member_of(config, "quantization_config"), "quant_method") == "mxfp4" &&
         text_in(config, "model_type") == "gpt_oss";
}

void join_mxfp4_pairs(std::vector<Tensor>& tensors) {
  std::unordered_map<std::string, const Tensor*> of_bytes;
  for (const Tensor& tensor : tensors) {
    if (tensor.type == kUnjoinedBytes) of_bytes[tensor.name] = &tensor;
  }
  std::vector<Tensor> joined;
  for (const Tensor& tensor : tensors) {
    if (tensor.type != kUnjoinedBytes) {
      joined.push_back(tensor);
      continue;
    }
    const std::string name = tensor.name.substr(0, tensor.name.rfind('_'));
    const Tensor* levels = of_bytes[name + std::string(kLevelsSuffix)];
    const Tensor* exponents = of_bytes[name + std::string(kExponentsSuffix)];
    if (levels == nullptr || exponents == nullptr || !is_mxfp4_pair(*levels, *exponents) ||
        (&tensor != levels && &tensor != exponents)) {
      fail(
          "{}: tensor {:.200} has type U8, but is not one of a matching pair of MXFP4 {} and {}; "
          "fetch or save the model again",
          tensor.file->path().string(), tensor.name, kLevelsSuffix, kExponentsSuffix);
    }
    if (&tensor == exponents) continue;
    Tensor& whole = joined.emplace_back(tensor);
    whole.name = name;
    whole.shape = exponents->shape;
    whole.shape.back() *= block_info(BlockType::MXFP4).weights;
    whole.bytes += exponents->bytes;
    whole.scale_file = exponents->file;
    whole.scale_offset = exponents->offset;
  }
  tensors = std::move(joined);
}

void join_scaled_experts(std::vector<Tensor>& tensors) {
  std::unordered_map<std::string, const Tensor*> by_name;
  for (const Tensor& tensor : tensors) by_name[tensor.name] = &tensor;
  std::vector<Tensor> joined;
  std::unordered_set<const Tensor*> taken;
  for (const Tensor& tensor : tensors) {
    const ScaledSet set{&tensor, by_name[tensor.name + "_scale"], by_name[tensor.name + "_amax"],
                        by_name[tensor.name + "_outer_scale_denominator"]};
    if (set.scales == nullptr) continue;
    joined.push_back(join_scaled(set));
    taken.insert({set.levels, set.scales, set.peaks, set.peaks == nullptr ? nullptr : set.divisor});
  }
  for (const Tensor& tensor : tensors) {
    if (taken.contains(&tensor)) continue;
    if (tensor.type == kUnjoinedBytes || tensor.type == kUnjoinedFloat8) refuse_unmatched(tensor);
    joined.push_back(tensor);
  }
  tensors = std::move(joined);
}

PackedRow packed_row(const Tensor& tensor) {
  const size_t run = tensor.type == BlockType::NVFP4 ? 16 : 32;
  const size_t scales = tensor.columns() / run;
  return {scales * (tensor.type == BlockType::BF16 ? run : run / 2), scales};
}

void read_joined_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows) {
  const PackedRow row = packed_row(tensor);
  const size_t count = rows.size() / row_bytes(tensor.type, tensor.columns());
  std::vector<std::byte> scales(count * row.scales);
  std::vector<std::byte> levels(count * row.level_bytes);
  tensor.scale_file->read(tensor.scale_offset + first_row * row.scales, scales);
  tensor.file->read(tensor.offset + first_row * row.level_bytes, levels);

  const size_t run_bytes = row.level_bytes / row.scales;
  if (tensor.type == BlockType::BF16) {
    for (size_t i = 0; i < levels.size(); ++i) {
      const uint16_t value = scaled_float8(levels[i], scales[i / run_bytes]);
      std::memcpy(&rows[i * sizeof value], &value, sizeof value);
    }
    return;
  }
  // A block has its runs' scales, and then their levels.
  const size_t runs = tensor.type == BlockType::NVFP4 ? 4 : 1;
  std::byte* out = rows.data();
  for (size_t run = 0; run < scales.size(); ++run) {
    if (tensor.type == BlockType::NVFP4 && scales[run] >= std::byte{0x7F}) {
      fail("{} is damaged: tensor {:.200} has a scale that is negative or NaN; download it again",
           tensor.scale_file->path().string(), tensor.name);
    }
    if (run % runs == 0) out = std::copy_n(&scales[run], runs, out);
    out = interleave_halves(std::span(levels).subspan(run * run_bytes, run_bytes), out);
  }
}

}  // namespace lathe
