#pragma once

#include <cstring>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "formats/gguf_writer.h"
#include "support/support.h"

namespace lathe::test {

inline ByteSink append_to(std::string& text) {
  return [&text](std::span<const std::byte> bytes) {
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
}

inline Metadata model_metadata() {
  Metadata metadata;
  metadata.set("general.architecture", std::string("llama"));
  return metadata;
}

// Each tensor's bytes are the first letter of its name.
inline std::string gguf_bytes(const Metadata& metadata,
                              const std::vector<TensorDescription>& tensors) {
  std::string file;
  GgufWriter writer(metadata, tensors, append_to(file));
  for (const TensorDescription& tensor : tensors) {
    const size_t size = tensor_bytes(tensor.type, tensor.shape, tensor.name);
    writer.write(std::vector(size, static_cast<std::byte>(tensor.name.front())));
  }
  writer.finish();
  return file;
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

inline std::string stored_bytes(const Tensor& tensor) {
  std::string bytes(tensor.bytes, '\0');
  tensor.read_rows(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

inline std::vector<float> decoded(const Tensor& tensor) {
  std::vector<float> weights(tensor.rows() * tensor.columns());
  tensor.decode_rows(0, weights);
  return weights;
}

inline std::string error_opening(const std::filesystem::path& path) {
  return error_of([&] { return Checkpoint(path); });
}

// Opens `good` with random bytes of its header changed. Each copy must either be refused with an
// error that names the file, or have tensors that can all be decoded.
inline void expect_safe_when_damaged(const TempFolder& folder, std::string_view name,
                                     const std::string& good, size_t header_bytes) {
  constexpr int kTrials = 2000;
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string bytes = good;
    for (int flips = 1 + trial % 3; flips > 0; --flips) {
      char& byte = bytes[random() % header_bytes];
      byte = static_cast<char>(byte ^ (trial % 2 == 0 ? 1 << random() % 8 : random()));
    }
    std::filesystem::remove(folder.path() / name);  // overwriting would wait for the disk
    const std::filesystem::path path = folder.write(name, bytes);
    std::vector<Tensor> tensors;
    try {
      tensors = Checkpoint(path).tensors();
    } catch (const Error& error) {
      ++refused;
      ASSERT_THAT(error.what(), testing::HasSubstr(path.string()));
    }
    for (const Tensor& tensor : tensors) ASSERT_NO_THROW(decoded(tensor));
  }
  EXPECT_GT(refused, kTrials / 4);
  EXPECT_LT(refused, kTrials);
}

}  // namespace lathe::test
