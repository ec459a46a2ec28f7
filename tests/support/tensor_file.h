#pragma once

#include <fstream>
#include <vector>

#include "formats/gguf_writer.h"

namespace lathe::test {

// A GGUF file put together in memory.
struct TensorFile {
  Metadata metadata;
  std::vector<TensorDescription> tensors;
  std::vector<std::vector<std::byte>> contents;

  void add(TensorDescription description, std::vector<std::byte> bytes) {
    tensors.push_back(std::move(description));
    contents.push_back(std::move(bytes));
  }

  void add_vector(const std::string& name, const std::vector<float>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    add({name, BlockType::F32, {values.size()}}, {bytes.begin(), bytes.end()});
  }

  std::filesystem::path write(const std::filesystem::path& path) const {
    std::ofstream file(path, std::ios::binary);
    GgufWriter writer(metadata, tensors, [&](std::span<const std::byte> bytes) {
      file.write(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    });
    for (const std::vector<std::byte>& bytes : contents) writer.write(bytes);
    writer.finish();
    return path;
  }
};

}  // namespace lathe::test
