#include "device/trials/rig.h"

#include <cmath>
#include <cstring>

#include "base/half.h"
#include "formats/ternary_tensor.h"

namespace lathe {

std::vector<float> Rig::values(size_t count) {
  std::vector<float> all(count);
  for (float& value : all) value = static_cast<float>(random_()) * 0x1p-31F - 1;
  return all;
}

Rows Rig::rows(size_t count, size_t width) { return packed(count, width + 3).columns(1, width); }

Rows Rig::holding(const std::vector<float>& values, size_t width) {
  return constants_.emplace_back(device, values, width).rows;
}

// Random bytes reach every code of a type. A block is drawn again until its weights are moderate.
std::vector<std::byte> Rig::blocks(BlockType type, size_t weights) {
  const BlockInfo& info = block_info(type);
  std::vector<std::byte> bytes(weights / info.weights * info.bytes);
  std::vector<float> decoded(info.weights, 1);
  for (size_t at = 0; at < bytes.size();) {
    const std::span block(&bytes[at], info.bytes);
    if (info.weights == 1) {
      const float value = values(1)[0];
      const uint16_t half = type == BlockType::F16 ? float_to_half(value) : float_to_bfloat(value);
      std::memcpy(block.data(), info.bytes == 2 ? static_cast<const void*>(&half) : &value,
                  info.bytes);
    } else {
      for (std::byte& byte : block) byte = static_cast<std::byte>(random_());
      if (!has_matrix_scale(type)) decode_blocks(type, block, decoded);
    }
    float squares = 0;
    for (const float weight : decoded) squares += weight * weight;
    if (squares > 1e-6F && squares < 1e6F) at += info.bytes;
  }
  return bytes;
}

Tensor& Rig::tensor(BlockType type, size_t rows, size_t columns) {
  std::vector<std::byte> bytes =
      blocks(type, round_up(rows * columns, has_matrix_scale(type) ? kI2sBlock : 1));
  const std::string name = fmt::format("trial {}", tensors_.size());
  return tensors_.emplace_back(Tensor{
      name, type, {rows, columns}, std::make_shared<MappedFile>(name, bytes), 0, bytes.size()});
}

WeightStack Rig::stack(BlockType type, size_t count, size_t rows, size_t columns) {
  WeightStack stack;
  for (size_t i = 0; i < count; ++i) stack.matrices.push_back(tensor(type, rows, columns));
  return stack;
}

const Norm& Rig::norm(size_t size, bool has_bias) {
  return *norms_.emplace_back(
      device.load_norm({vector(size), 1e-5F, has_bias ? vector(size) : Weight()}));
}

}  // namespace lathe
