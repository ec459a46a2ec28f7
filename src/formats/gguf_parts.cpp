#include <filesystem>
#include <string>

#include "base/error.h"
#include "formats/gguf_reader.h"
#include "formats/model_folder.h"

namespace lathe {
namespace {

struct PartNumber {
  int64_t index;  // from zero
  int64_t count;

  bool operator==(const PartNumber&) const = default;
  std::string suffix() const { return fmt::format("-{:05}-of-{:05}", index + 1, count); }
};

PartNumber part_number(const Metadata& metadata) {
  // A file that was merged from parts keeps the keys, with a count of zero.
  const int64_t count = metadata.integer("split.count").value_or(0);
  if (count == 0) return {0, 1};
  const int64_t index = metadata.integer("split.no").value_or(0);
  if (index < 0 || index >= count || count > UINT16_MAX) {
    fail("{} is damaged: split.no is {} and split.count is {}", metadata.source(), index, count);
  }
  return {index, count};
}

std::vector<std::filesystem::path> part_paths(const std::filesystem::path& given,
                                              PartNumber number) {
  std::string name = given.filename().string();
  const std::string suffix = number.suffix();
  const size_t at = name.rfind(suffix);
  if (at == std::string::npos) {
    fail(
        "{} is part {} of {}, but its name does not say so; name it MODEL{}.gguf and put the "
        "other parts beside it",
        given.string(), number.index + 1, number.count, suffix);
  }
  std::vector<std::filesystem::path> paths;
  for (int64_t i = 0; i < number.count; ++i) {
    name.replace(at, suffix.size(), PartNumber{i, number.count}.suffix());
    paths.push_back(given.parent_path() / name);
    if (!is_present(paths.back())) {
      fail("{} is missing: it is part {} of {}; download all parts into one folder",
           paths.back().string(), i + 1, number.count);
    }
  }
  return paths;
}

// Later parts usually repeat only the split keys, but whatever identity they give must agree.
void check_same_model(const Metadata& part, const Metadata& first) {
  for (const char* key : {"general.architecture", "general.name", "general.file_type"}) {
    const MetadataValue* own = part.find(key);
    const MetadataValue* expected = first.find(key);
    if (own != nullptr && expected != nullptr && *own != *expected) {
      fail("{} belongs to another model than {}: its {} differs; download it again", part.source(),
           first.source(), key);
    }
  }
  if (part.integer("split.tensors.count") != first.integer("split.tensors.count")) {
    fail("{} belongs to another model than {}: its split.tensors.count differs; download it again",
         part.source(), first.source());
  }
}

void check_tensor_total(const std::vector<GgufFile>& parts) {
  int64_t found = 0;
  for (const GgufFile& part : parts) found += std::ssize(part.tensors);
  const Metadata& first = parts.front().metadata;
  const int64_t expected = first.integer("split.tensors.count").value_or(found);
  if (found != expected) {
    fail("{} announces {} tensors, but its {} parts hold {}; download all parts from one source",
         first.source(), expected, parts.size(), found);
  }
}

}  // namespace

std::vector<GgufFile> read_gguf_parts(const std::shared_ptr<const MappedFile>& file) {
  std::vector<GgufFile> parts;
  parts.push_back(read_gguf(file));
  const PartNumber given = part_number(parts.front().metadata);
  if (given.count == 1) return parts;

  parts.clear();
  for (const std::filesystem::path& path : part_paths(file->path(), given)) {
    const PartNumber expected{std::ssize(parts), given.count};
    parts.push_back(read_gguf(std::make_shared<const MappedFile>(path)));
    const PartNumber found = part_number(parts.back().metadata);
    if (found != expected) {
      fail("{} should be part {} of {}, but holds part {} of {}; download it again", path.string(),
           expected.index + 1, expected.count, found.index + 1, found.count);
    }
    check_same_model(parts.back().metadata, parts.front().metadata);
  }
  check_tensor_total(parts);
  return parts;
}

}  // namespace lathe
