#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "formats/block_type.h"
#include "formats/metadata.h"

namespace lathe {

using ByteSink = std::function<void(std::span<const std::byte>)>;

struct TensorDescription {
  std::string name;
  BlockType type = BlockType::F32;
  std::vector<size_t> shape;  // outermost first, as in `Tensor`
};

// Streams one GGUF file of version 3 into a sink, front to back, holding none of its data.
class GgufWriter {
 public:
  // Checks the descriptions and then writes the header.
  GgufWriter(const Metadata& metadata, std::span<const TensorDescription> tensors, ByteSink sink);

  // The next bytes of the tensors' data, in the order described, in pieces of any size and
  // without padding.
  void write(std::span<const std::byte> data);
  // Throws if any data is still to come.
  void finish() const;

  // The size that the finished file has.
  size_t file_bytes() const { return file_bytes_; }

 private:
  struct Pending {
    std::string name;
    size_t bytes;  // still to come
  };

  void emit(std::span<const std::byte> bytes);
  void pad_and_advance();

  ByteSink sink_;
  size_t alignment_;
  std::vector<Pending> tensors_;
  size_t current_ = 0;
  size_t written_ = 0;
  size_t file_bytes_ = 0;
};

}  // namespace lathe
