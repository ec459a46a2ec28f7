#include "formats/mxfp4_folders.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "base/error.h"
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

}  // namespace

// transformers stores no other family's weights in this way.
bool has_mxfp4_experts(const Json& config) {
  return text_in(member_of(config, "quantization_config"), "quant_method") == "mxfp4" &&
         text_in(config, "model_type") == "gpt_oss";
}

void join_mxfp4_pairs(std::vector<Tensor>& tensors) {
  std::unordered_map<std::string, const Tensor*> of_bytes;
  for (const Tensor& tensor : tensors) {
    if (tensor.type == BlockType::MXFP4) of_bytes[tensor.name] = &tensor;
  }
  std::vector<Tensor> joined;
  for (const Tensor& tensor : tensors) {
    if (tensor.type != BlockType::MXFP4) {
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
    whole.exponent_file = exponents->file;
    whole.exponent_offset = exponents->offset;
  }
  tensors = std::move(joined);
}

// In a GGUF's block, a byte holds one level from each half.
void read_mxfp4_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows) {
  const BlockInfo& info = block_info(BlockType::MXFP4);
  const size_t first = first_row * (tensor.columns() / info.weights);
  const size_t count = rows.size() / info.bytes;
  std::vector<std::byte> exponents(count);
  std::vector<std::byte> levels(count * kMxfp4LevelBytes);
  tensor.exponent_file->read(tensor.exponent_offset + first, exponents);
  tensor.file->read(tensor.offset + first * kMxfp4LevelBytes, levels);

  constexpr size_t kHalf = kMxfp4LevelBytes / 2;
  constexpr std::byte kLow{0x0F};
  std::byte* out = rows.data();
  for (size_t block = 0; block < count; ++block) {
    const std::byte* pairs = &levels[block * kMxfp4LevelBytes];
    *out++ = exponents[block];
    for (size_t i = 0; i < kHalf; ++i) {
      *out++ = (pairs[i] & kLow) | pairs[kHalf + i] << 4;
      *out++ = pairs[i] >> 4 | (pairs[kHalf + i] & ~kLow);
    }
  }
}

}  // namespace lathe
