#include "formats/safetensors_reader.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/json.h"
#include "base/json_members.h"
#include "base/placeholder.h"
#include "formats/integer_tables.h"
#include "formats/packed_folders.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

constexpr size_t kSafetensorsPrefix = sizeof(uint64_t);

std::string_view safetensors_header(const MappedFile& file) {
  const std::string source = file.path().string();
  uint64_t length = 0;
  if (file.size() > kSafetensorsPrefix) std::memcpy(&length, file.bytes().data(), sizeof length);
  if (length == 0 || length > kMaxSafetensorsHeaderBytes) {
    refuse_placeholder(file);
    fail(
        "{} is not a safetensors file: it does not begin with a header of at most {} MB; "
        "download it again",
        source, kMaxSafetensorsHeaderBytes / 1'000'000);
  }
  if (length > file.size() - kSafetensorsPrefix) {
    fail("{} is truncated or damaged: its header runs past its {} bytes; download it again", source,
         file.size());
  }
  return file.text().substr(kSafetensorsPrefix, length);
}

std::vector<size_t> sizes_in(const Json& entry, const char* key, std::string_view subject) {
  const Json& list = member_of(entry, key);
  if (!list.is_array() || !std::ranges::all_of(list, std::mem_fn(&Json::is_number_unsigned))) {
    fail("{} needs '{}' to be a list of whole numbers", subject, key);
  }
  return list.get<std::vector<size_t>>();
}

// Nothing for a type that holds no weights.
std::optional<BlockType> safetensors_type(const Json& entry, std::string_view subject,
                                          std::optional<BlockType> type_of_bytes, bool is_table) {
  const std::string name = text_in(entry, "dtype");
  if (name.empty()) fail("{} has no 'dtype'", subject);
  for (const BlockType type : {BlockType::F32, BlockType::F16, BlockType::BF16}) {
    if (name == block_info(type).name) return type;
  }
  if (name == "U8" && type_of_bytes)
    return type_of_bytes == kPackedType ? kPackedType : kUnjoinedBytes;
  if (name == "F8_E4M3" && type_of_bytes == kUnjoinedFloat8) return type_of_bytes;
  if (is_table && (name == "I32" || name == "I64")) return name == "I32" ? kInt32Type : kInt64Type;
  if (name == "I64" || name == "BOOL") return std::nullopt;
  fail("{} has type {}, and lathe reads F32, F16 and BF16; use the float base model or a GGUF",
       subject, name.substr(0, 32));
}

void count_unpacked_rows(std::vector<size_t>& shape, std::string_view subject) {
  if (shape.size() != 2) fail("{} has type U8, but is not a matrix of packed trits", subject);
  shape[0] = checked_multiply(shape[0], 4).value_or(SIZE_MAX);
}

size_t stored_bytes(const Tensor& tensor, std::string_view subject) {
  if (tensor.type != kUnjoinedBytes && tensor.type != kUnjoinedFloat8)
    return tensor_bytes(tensor.type, tensor.shape, subject);
  return tensor_bytes(BlockType::F32, tensor.shape, subject) / sizeof(float);
}

void check_expected_tensors(const Json& header, std::span<const std::string> expected,
                            std::string_view source) {
  std::set<std::string_view> missing(expected.begin(), expected.end());
  for (const auto& member : header.get_ref<const Json::object_t&>()) missing.erase(member.first);
  if (missing.empty()) return;
  fail("{} lacks tensor '{}', which the index places there; download all shards from one source",
       source, *missing.begin());
}

}  // namespace

std::vector<Tensor> read_safetensors(const std::shared_ptr<const MappedFile>& file,
                                     std::span<const std::string> expected,
                                     std::optional<BlockType> type_of_bytes,
                                     const TensorFilter& wanted) {
  const std::string source = file->path().string();
  const std::string_view text = safetensors_header(*file);
  const Json header = parse_json(text, "the header of " + source);
  if (!header.is_object()) fail("the header of {} is not a JSON object", source);
  check_expected_tensors(header, expected, source);

  std::vector<Tensor> tensors;
  std::vector<Tensor> all_ranges;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__" || (wanted && !wanted(name))) continue;
    const std::string subject = fmt::format("{}: tensor '{}'", source, name.substr(0, 200));
    const std::optional<BlockType> type =
        safetensors_type(entry, subject, type_of_bytes, names_integer_table(name));
    const std::vector<size_t> range = sizes_in(entry, "data_offsets", subject);
    const size_t data_start = kSafetensorsPrefix + text.size();
    if (range.size() != 2 || range[0] > range[1] || !checked_add(data_start, range[1])) {
      fail("{} has impossible 'data_offsets'", subject);
    }
    Tensor tensor{.name = name,
                  .type = type.value_or(BlockType::F32),
                  .shape = sizes_in(entry, "shape", subject),
                  .file = file,
                  .offset = data_start + range[0],
                  .bytes = range[1] - range[0]};
    all_ranges.push_back(tensor);
    if (!type) continue;
    if (type == kPackedType) count_unpacked_rows(tensor.shape, subject);
    const size_t needed = stored_bytes(tensor, subject);
    if (needed != tensor.bytes) {
      fail("{} has {} bytes, but its shape and type need {}", subject, tensor.bytes, needed);
    }
    tensors.push_back(std::move(tensor));
  }
  check_placement(all_ranges, *file);
  file->release_pages();
  return tensors;
}

std::map<std::string, std::vector<int64_t>> read_integer_vectors(const MappedFile& file) {
  constexpr size_t kMostBytes = 4096;
  const std::string source = file.path().string();
  const std::string_view text = safetensors_header(file);
  const Json header = parse_json(text, "the header of " + source);
  std::map<std::string, std::vector<int64_t>> vectors;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__" || text_in(entry, "dtype") != "I64") continue;
    const std::vector<size_t> range = sizes_in(entry, "data_offsets", source);
    if (range.size() != 2 || range[1] - range[0] > kMostBytes) continue;
    std::vector<int64_t>& values = vectors[name];
    values.resize((range[1] - range[0]) / sizeof(int64_t));
    file.read(kSafetensorsPrefix + text.size() + range[0],
              std::as_writable_bytes(std::span(values)));
  }
  return vectors;
}

}  // namespace lathe
