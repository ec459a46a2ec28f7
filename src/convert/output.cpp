#include "convert/output.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "formats/adapter.h"
#include "formats/gguf.h"
#include "formats/model_folder.h"
#include "formats/tensor.h"

namespace lathe::convert {
namespace {

using Descriptions = std::span<const TensorDescription>;

size_t data_bytes(const TensorDescription& tensor) {
  return lathe::tensor_bytes(tensor.type, tensor.shape, tensor.name);
}

Metadata with_part_number(Metadata keys, size_t index, size_t count, size_t tensors) {
  keys.set("split.no", static_cast<uint16_t>(index));
  keys.set("split.count", static_cast<uint16_t>(count));
  keys.set("split.tensors.count", static_cast<int32_t>(tensors));
  return keys;
}

size_t size_as_file(const Metadata& keys, Descriptions tensors) {
  return GgufWriter(keys, tensors, [](std::span<const std::byte> /*bytes*/) {}).file_bytes();
}

// Only the first part has the model's keys, and it may have no room for a tensor beside them.
std::vector<Descriptions> divide_into_parts(const Metadata& keys, Descriptions tensors,
                                            size_t limit) {
  if (limit == 0 || size_as_file(keys, tensors) <= limit) return {tensors};
  const size_t bare_part = size_as_file(with_part_number(Metadata(), 0, 0, 0), {});
  const size_t alignment = gguf::alignment(keys);
  constexpr size_t kLongestEntry = 56;  // in the header, apart from the name
  std::vector<Descriptions> parts;
  size_t first = 0;
  size_t filled = size_as_file(with_part_number(keys, 0, 0, 0), {});
  for (size_t i = 0; i < tensors.size(); ++i) {
    const size_t bytes = round_up(data_bytes(tensors[i]), alignment) +
                         round_up(kLongestEntry + tensors[i].name.size(), alignment);
    if (filled + bytes > limit) {
      parts.push_back(tensors.subspan(first, i - first));
      first = i;
      filled = bare_part;
    }
    filled += bytes;
  }
  parts.push_back(tensors.subspan(first));
  if (parts.size() > AtomicFile::kMaxOpen) {
    fail<UsageError>("the output would have {} parts, and the limit is {}; raise --split-max-size",
                     parts.size(), AtomicFile::kMaxOpen);
  }
  return parts;
}

std::filesystem::path part_path(const std::filesystem::path& path, size_t index, size_t count) {
  return path.parent_path() /
         fmt::format("{}-{:05}-of-{:05}.gguf", path.stem().string(), index + 1, count);
}

void refuse_to_replace_source(const Checkpoint& source, const std::filesystem::path& target) {
  std::error_code absent;
  if (source.adapter() != nullptr &&
      std::filesystem::equivalent(source.adapter()->path(), target, absent)) {
    fail<UsageError>("{} is the adapter itself; give the output another name", target.string());
  }
  for (const auto& file : source.files()) {
    if (std::filesystem::equivalent(file->path(), target, absent)) {
      fail<UsageError>("{} is the source itself; give the output another name", target.string());
    }
  }
}

}  // namespace

Output::Part::Part(const std::filesystem::path& path, bool is_public, const Metadata& keys,
                   Descriptions tensors)
    : file(path, is_public ? 0777 : 0700),
      writer(keys, tensors, [this](std::span<const std::byte> bytes) { file.write(bytes); }) {
  for (const TensorDescription& tensor : tensors) unwritten += data_bytes(tensor);
}

Output::Output(const Checkpoint& source, const Target& target, const Metadata& keys,
               Descriptions tensors, size_t max_part_bytes)
    : source_(source), may_exist_(target.may_exist) {
  const std::vector<Descriptions> shares = divide_into_parts(keys, tensors, max_part_bytes);
  const size_t count = shares.size();
  size_t oversized = 0;
  for (size_t i = 0; i < count; ++i) {
    parts_.push_back(
        count == 1 ? std::make_unique<Part>(target.path, target.is_public, keys, tensors)
                   : std::make_unique<Part>(
                         part_path(target.path, i, count), target.is_public,
                         with_part_number(i == 0 ? keys : Metadata(), i, count, tensors.size()),
                         shares[i]));
    tensor_bytes_ += parts_.back()->unwritten;
    if (count > 1 && parts_.back()->writer.file_bytes() > max_part_bytes) ++oversized;
  }
  if (oversized > 0) {
    log::warning(
        "{} of the {} parts exceed {}, because neither a tensor nor the tokenizer can be divided",
        oversized, count, format_bytes(max_part_bytes));
  }
  require_free_names();
  require_room();
}

void Output::require_free_names() const {
  for (const std::filesystem::path& path : paths()) {
    refuse_to_replace_source(source_, path);
    if (may_exist_ || !is_present(path)) continue;
    fail<UsageError>("{} exists; give the output another name, or replace it with --force",
                     path.string());
  }
}

// Better now than after an hour's work. Some file systems give no figures.
void Output::require_room() const {
  const std::filesystem::path& path = parts_.front()->file.path();
  std::error_code unknown;
  const auto space = std::filesystem::space(std::filesystem::absolute(path).parent_path(), unknown);
  if (unknown || space.capacity == 0 || space.available >= tensor_bytes_) return;
  fail(
      "cannot write {}: it takes {}, but the disk has {} free; free some space or choose another "
      "place",
      path.string(), format_bytes(file_bytes()), format_bytes(space.available));
}

std::vector<std::filesystem::path> Output::paths() const {
  std::vector<std::filesystem::path> paths;
  paths.reserve(parts_.size());
  for (const auto& part : parts_) paths.push_back(part->file.path());
  return paths;
}

size_t Output::file_bytes() const {
  size_t bytes = 0;
  for (const auto& part : parts_) bytes += part->writer.file_bytes();
  return bytes;
}

void Output::write(std::span<const std::byte> data) {
  while (parts_.at(current_)->unwritten == 0) ++current_;
  parts_[current_]->writer.write(data);
  parts_[current_]->unwritten -= data.size();
}

void Output::commit() {
  std::vector<AtomicFile*> files;
  for (const auto& part : parts_) {
    part->writer.finish();
    files.push_back(&part->file);
  }
  for (const auto& file : source_.files()) file->require_unchanged();
  require_free_names();
  AtomicFile::commit_together(files);
}

}  // namespace lathe::convert
