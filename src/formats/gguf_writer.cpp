#include "formats/gguf_writer.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <unordered_set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/gguf.h"
#include "formats/tensor.h"

namespace lathe {
namespace {

template <class T>
void append_gguf(std::string& header, const T& value) {
  static_assert(std::is_arithmetic_v<T>);
  header.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_gguf(std::string& header, const std::string& text) {
  append_gguf<uint64_t>(header, text.size());
  header += text;
}

template <class T>
void append_gguf(std::string& header, const std::vector<T>& values) {
  append_gguf<uint64_t>(header, values.size());
  for (const T& value : values) append_gguf(header, value);
}

void append_gguf_name(std::string& header, const std::string& name) {
  if (name.empty() || name.size() > gguf::kMaxNameBytes) {
    fail("cannot write '{}': a name in a GGUF has 1 to {} bytes", name, gguf::kMaxNameBytes);
  }
  append_gguf(header, name);
}

void append_gguf_entry(std::string& header, const Metadata::Entry& entry) {
  append_gguf_name(header, entry.first);
  const size_t index = entry.second.index();
  if (index >= gguf::kScalarTypes) append_gguf(header, gguf::kArrayTypeId);
  append_gguf(header, gguf::scalar_type_id(index % gguf::kScalarTypes));
  std::visit([&](const auto& value) { append_gguf(header, value); }, entry.second);
}

void append_gguf_tensor(std::string& header, const TensorDescription& tensor, size_t offset) {
  if (tensor.shape.size() > gguf::kMaxDimensions) {
    fail("tensor '{}' has {} dimensions; a GGUF holds at most {}", tensor.name, tensor.shape.size(),
         gguf::kMaxDimensions);
  }
  append_gguf_name(header, tensor.name);
  append_gguf<uint32_t>(header, tensor.shape.size());
  for (size_t i = tensor.shape.size(); i-- > 0;) append_gguf<uint64_t>(header, tensor.shape[i]);
  append_gguf(header, static_cast<uint32_t>(tensor.type));
  append_gguf<uint64_t>(header, offset);
}

}  // namespace

GgufWriter::GgufWriter(const Metadata& metadata, std::span<const TensorDescription> tensors,
                       ByteSink sink)
    : sink_(std::move(sink)), alignment_(gguf::alignment(metadata)) {
  std::string header(gguf::kMagic);
  append_gguf(header, gguf::kVersion);
  append_gguf<uint64_t>(header, tensors.size());
  append_gguf<uint64_t>(header, metadata.entries().size());
  for (const Metadata::Entry& entry : metadata.entries()) append_gguf_entry(header, entry);

  std::unordered_set<std::string_view> names;
  size_t offset = 0;
  for (const TensorDescription& tensor : tensors) {
    const std::string subject = fmt::format("tensor '{}'", tensor.name);
    if (!names.insert(tensor.name).second) fail("{} is described twice", subject);
    const size_t bytes = tensor_bytes(tensor.type, tensor.shape, subject);
    append_gguf_tensor(header, tensor, offset);
    tensors_.push_back({tensor.name, bytes});
    offset += round_up(bytes, alignment_);
    if (offset > INT64_MAX) fail("{} would end past the largest possible file", subject);
  }
  if (header.size() > gguf::kMaxHeaderBytes || metadata.entries().size() > gguf::kMaxKeys ||
      tensors.size() > gguf::kMaxTensors) {
    fail("cannot write a GGUF header with more than {} MiB, {} keys or {} tensors",
         gguf::kMaxHeaderBytes >> 20, gguf::kMaxKeys, gguf::kMaxTensors);
  }
  file_bytes_ = round_up(header.size(), alignment_) + offset;
  emit(std::as_bytes(std::span(header)));
  pad_and_advance();
}

void GgufWriter::write(std::span<const std::byte> data) {
  while (!data.empty()) {
    if (current_ == tensors_.size()) fail("{} bytes follow the last tensor", data.size());
    size_t& remaining = tensors_[current_].bytes;
    const size_t taken = std::min(remaining, data.size());
    emit(data.first(taken));
    data = data.subspan(taken);
    remaining -= taken;
    if (remaining == 0) pad_and_advance();
  }
}

void GgufWriter::finish() const {
  if (current_ == tensors_.size()) return;
  fail("tensor '{}' still lacks {} bytes", tensors_[current_].name, tensors_[current_].bytes);
}

void GgufWriter::emit(std::span<const std::byte> bytes) {
  sink_(bytes);
  written_ += bytes.size();
}

void GgufWriter::pad_and_advance() {
  static constexpr std::array<std::byte, 256> kZeros{};
  while (const size_t padding = round_up(written_, alignment_) - written_) {
    emit(std::span(kZeros).first(std::min(padding, kZeros.size())));
  }
  while (current_ < tensors_.size() && tensors_[current_].bytes == 0) ++current_;
}

}  // namespace lathe
