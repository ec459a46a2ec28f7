#include "formats/gguf_reader.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/placeholder.h"
#include "base/token.h"
#include "formats/bitnet_files.h"
#include "formats/fork_types.h"
#include "formats/gguf.h"
#include "formats/integer_tables.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

// The tokenizer would refuse more, but only once they had been read.
size_t longest_array(std::string_view key) {
  if (key == "tokenizer.ggml.tokens") return kMaxVocabularySize;
  return key == "tokenizer.ggml.merges" ? kMaxMerges : SIZE_MAX;
}

struct GgufBytes {
  std::string_view start;  // of the file, or all of it
  size_t file_bytes;
  std::string source;
  const MappedFile* mapping = nullptr;  // that holds them, if any
};

// The header goes on in bytes that are in the file, and not at hand.
class HeaderGoesOn : public std::exception {};

// Reads a header from front to back, and never past the end of the file.
class GgufCursor {
 public:
  // One that skims gives every string and array as empty.
  GgufCursor(const GgufBytes& file, bool skims)
      : file_(file), header_(file.start.substr(0, gguf::kMaxHeaderBytes)), skims_(skims) {}

  const std::string& source() const { return file_.source; }
  size_t position() const { return position_; }

  [[noreturn]] void damaged(std::string_view cause) const {
    fail("{} is damaged: {}; download it again", source(), cause);
  }

  // Throws unless `count` items of `size` bytes can follow. Call it before allocating for them.
  void expect(size_t count, size_t size) const {
    if (count > (file_.file_bytes - position_) / size) {
      fail("{} is truncated or damaged: its header runs past its {} bytes; download it again",
           source(), file_.file_bytes);
    }
    if (count > (gguf::kMaxHeaderBytes - position_) / size) {
      damaged(fmt::format("its header is over the limit of {} MiB", gguf::kMaxHeaderBytes >> 20));
    }
    if (count > (header_.size() - position_) / size) throw HeaderGoesOn();
  }

  std::string_view take(size_t bytes) {
    if (bytes > header_.size() - position_) expect(bytes, 1);  // dividing is slow
    if (skims_ && position_ - released_ > kResidentBytes) {
      if (file_.mapping != nullptr) file_.mapping->release_pages();
      released_ = position_;
    }
    return header_.substr(std::exchange(position_, position_ + bytes), bytes);
  }

  template <class T>
  T read() {
    if constexpr (std::is_same_v<T, std::string>) {
      const std::string_view text = take(read<uint64_t>());
      return std::string(skims_ ? std::string_view() : text);
    } else if constexpr (std::is_same_v<T, bool>) {
      const auto byte = read<uint8_t>();
      if (byte > 1) damaged(fmt::format("a boolean has the value {}", byte));
      return byte == 1;
    } else {
      T value;
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
      return value;
    }
  }

  template <class T>
  std::vector<T> read_array(std::string_view key) {
    const auto count = read<uint64_t>();
    expect(count, std::is_same_v<T, std::string> ? sizeof(uint64_t) : sizeof(T));
    if (count > longest_array(key)) {
      fail("{}: {} has {} entries, and the limit is {}", source(), key, count, longest_array(key));
    }
    std::vector<T> values;
    if (skims_) {
      if constexpr (std::is_same_v<T, std::string>) {
        for (size_t i = 0; i < count; ++i) take(read<uint64_t>());
      } else {
        take(count * sizeof(T));
      }
      return values;
    }
    values.reserve(count);
    for (size_t i = 0; i < count; ++i) values.push_back(read<T>());
    return values;
  }

  size_t read_count(std::string_view things, size_t limit) {
    const auto count = read<uint64_t>();
    if (count > limit)
      damaged(fmt::format("it claims {} {}; the limit is {}", count, things, limit));
    return count;
  }

  std::string read_name() {
    return std::string(take(read_count("bytes in a name", gguf::kMaxNameBytes)));
  }

 private:
  static constexpr size_t kResidentBytes = size_t{32} << 20;  // more than any real header has

  const GgufBytes& file_;
  std::string_view header_;  // as much of the file as a header may take
  bool skims_;
  size_t position_ = 0;
  size_t released_ = 0;  // the position at which the pages were last given back
};

void check_gguf_magic(const MappedFile& file) {
  const std::string_view magic = file.text().substr(0, gguf::kMagic.size());
  if (magic == gguf::kMagic) return;
  refuse_placeholder(file);
  const std::string source = file.path().string();
  if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
    fail("{} is in the GGML format that came before GGUF; use a GGUF of this model", source);
  }
  if (magic == "PK\3\4") {
    fail("{} is a zip archive or a PyTorch pickle; use a GGUF file or a folder of safetensors",
         source);
  }
  if (file.text().find('{') == sizeof(uint64_t)) {
    fail(
        "{} is not a GGUF file but looks like safetensors; name it model.safetensors and give "
        "the folder that holds it with its config.json",
        source);
  }
  fail("{} is not a GGUF file; give a GGUF file or a Hugging Face model folder", source);
}

void check_gguf_version(GgufCursor& cursor) {
  const auto version = cursor.read<uint32_t>();
  if (version == 2 || version == 3) return;
  if (version == 2U << 24 || version == 3U << 24) {
    fail("{} is a big-endian GGUF; use the little-endian file", cursor.source());
  }
  fail(
      "{} is GGUF version {}, and lathe reads versions 2 and 3; use another conversion of the "
      "model",
      cursor.source(), version);
}

template <size_t Index = 0>
MetadataValue read_gguf_value(GgufCursor& cursor, std::string_view key, uint32_t type, bool array) {
  if constexpr (Index == gguf::kScalarTypes) {
    if (type == gguf::kArrayTypeId) {
      fail("{}: '{}' is an array of arrays, which lathe does not read", cursor.source(), key);
    }
    cursor.damaged(fmt::format("'{}' has the unknown value type {}", key, type));
  } else {
    if (type != gguf::scalar_type_id(Index)) {
      return read_gguf_value<Index + 1>(cursor, key, type, array);
    }
    using Scalar = std::variant_alternative_t<Index, MetadataValue>;
    if (array) return cursor.read_array<Scalar>(key);
    return cursor.read<Scalar>();
  }
}

Metadata read_gguf_metadata(GgufCursor& cursor, size_t count) {
  Metadata metadata(cursor.source());
  for (size_t i = 0; i < count; ++i) {
    const std::string key = cursor.read_name();
    if (key.empty()) cursor.damaged("a key is empty");
    if (metadata.find(key) != nullptr) cursor.damaged(fmt::format("key '{}' appears twice", key));
    const auto type = cursor.read<uint32_t>();
    const bool array = type == gguf::kArrayTypeId;
    metadata.set(key, read_gguf_value(cursor, key, array ? cursor.read<uint32_t>() : type, array));
  }
  return metadata;
}

// The offset is left as the file gives it, from the start of the data, and I2_S has no size yet.
Tensor read_gguf_tensor(GgufCursor& cursor, size_t alignment) {
  Tensor tensor;
  tensor.name = cursor.read_name();
  const std::string subject = fmt::format("{}: tensor '{}'", cursor.source(), tensor.name);

  const auto dimensions = cursor.read<uint32_t>();
  if (dimensions > gguf::kMaxDimensions) {
    fail("{} has {} dimensions; the limit is {}", subject, dimensions, gguf::kMaxDimensions);
  }
  tensor.shape.resize(dimensions);
  for (size_t i = dimensions; i-- > 0;) tensor.shape[i] = cursor.read<uint64_t>();

  const auto id = cursor.read<uint32_t>();
  const BlockInfo* info = find_block_info(id);
  tensor.type = BlockType{id};
  if (tensor.type == kInt32Type && names_integer_table(tensor.name)) info = &block_info(kInt32Type);
  if (info == nullptr && tensor.type != kI2sType) refuse_gguf_type(id, subject);
  if (info != nullptr) tensor.bytes = tensor_bytes(tensor.type, tensor.shape, subject);

  tensor.offset = cursor.read<uint64_t>();
  if (tensor.offset % alignment != 0) {
    fail("{} has offset {}, which is not a multiple of {}", subject, tensor.offset, alignment);
  }
  return tensor;
}

// Gives the metadata, and each tensor to `keep`.
template <class Keep>
Metadata read_gguf_header(GgufCursor& cursor, Keep keep) {
  cursor.take(gguf::kMagic.size());
  check_gguf_version(cursor);
  const size_t tensor_count = cursor.read_count("tensors", gguf::kMaxTensors);
  const size_t key_count = cursor.read_count("keys", gguf::kMaxKeys);
  Metadata metadata = read_gguf_metadata(cursor, key_count);
  const size_t alignment = gguf::alignment(metadata);
  for (size_t i = 0; i < tensor_count; ++i) keep(read_gguf_tensor(cursor, alignment));
  return metadata;
}

// Its tensors are not yet tied to a file.
GgufFile read_gguf_contents(const GgufBytes& bytes) {
  // Short strings take four times their bytes, so a header must prove to end before any is kept.
  GgufCursor skimmer(bytes, /*skims=*/true);
  read_gguf_header(skimmer, [](const Tensor& /*tensor*/) {});

  GgufCursor cursor(bytes, /*skims=*/false);
  GgufFile result{nullptr, Metadata(), {}};
  result.metadata =
      read_gguf_header(cursor, [&](Tensor tensor) { result.tensors.push_back(std::move(tensor)); });
  const size_t data_start = round_up(cursor.position(), gguf::alignment(result.metadata));
  for (Tensor& tensor : result.tensors) {
    const std::optional<size_t> offset = checked_add(data_start, tensor.offset);
    if (!offset) cursor.damaged(fmt::format("tensor '{}' has an impossible offset", tensor.name));
    tensor.offset = *offset;
  }
  settle_shared_ids(result, bytes.file_bytes);
  return result;
}

}  // namespace

std::optional<Metadata> read_gguf_start(std::string_view start, size_t file_bytes,
                                        const std::string& source) {
  if (!gguf::kMagic.starts_with(start.substr(0, gguf::kMagic.size()))) {
    fail("{} is not a GGUF file", source);
  }
  try {
    return read_gguf_contents({start, file_bytes, source}).metadata;
  } catch (const HeaderGoesOn&) {
    return std::nullopt;
  }
}

GgufFile read_gguf(const std::shared_ptr<const MappedFile>& file) {
  check_gguf_magic(*file);
  GgufFile result =
      read_gguf_contents({file->text(), file->size(), file->path().string(), file.get()});
  result.file = file;
  for (Tensor& tensor : result.tensors) tensor.file = file;
  check_placement(result.tensors, *file);
  read_i2s_scales(result.tensors);
  file->release_pages();
  return result;
}

}  // namespace lathe
