#include "convert/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/mapped_file.h"
#include "base/utf8.h"
#include "models/registry.h"
#include "text/gguf_keys.h"

namespace lathe::convert {
namespace {

constexpr uint32_t kQuantizationVersion = 2;

// These describe how the source was stored, and would be false of the new file.
constexpr std::array<std::string_view, 5> kStorageKeys{"split.", "quantize.", "lathe.convert.",
                                                       "general.alignment", "general.quantized_by"};

Metadata keys_of_gguf(const Checkpoint& checkpoint) {
  Metadata keys;
  for (const Metadata::Entry& entry : checkpoint.metadata().entries()) {
    const auto begins_key = [&](std::string_view prefix) {
      return entry.first.starts_with(prefix);
    };
    if (std::none_of(kStorageKeys.begin(), kStorageKeys.end(), begins_key))
      keys.set(entry.first, entry.second);
  }
  return keys;
}

std::string_view without_quotes(std::string_view text) {
  constexpr std::string_view kIgnored = " \t\r\"'";
  text = text.substr(0, text.find(" #"));
  text.remove_prefix(std::min(text.find_first_not_of(kIgnored), text.size()));
  return text.substr(0, text.find_last_not_of(kIgnored) + 1);
}

// From the front matter of the model card, where each is a line such as "license: mit".
void copy_licence(const std::filesystem::path& card, Metadata& keys) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(card, ignored)) return;
  const MappedFile file(card);
  std::string_view text = file.text();
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (!text.starts_with("---")) return;
  text = text.substr(0, text.find("\n---"));
  for (const auto& [field, key] :
       {std::pair<std::string_view, const char*>{"\nlicense:", "general.license"},
        {"\nlicense_name:", "general.license.name"},
        {"\nlicense_link:", "general.license.link"}}) {
    const size_t at = text.find(field);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = text.substr(at + field.size());
    const std::string_view value = without_quotes(rest.substr(0, rest.find('\n')));
    if (!value.empty()) keys.set(key, utf8::repair(value));
  }
}

Metadata keys_of_folder(const Checkpoint& checkpoint, const Architecture& architecture) {
  const std::string family(gguf_architecture(checkpoint));
  Metadata keys;
  keys.set("general.architecture", family);
  keys.set("general.type", std::string("model"));
  copy_licence(checkpoint.path() / "README.md", keys);
  const GgufSettings settings = architecture.gguf_settings();
  for (const auto& [key, value] : settings.keys.entries())
    keys.set(fmt::format("{}.{}", family, key), value);
  write_tokenizer_keys(checkpoint, architecture.dimensions().vocabulary, keys);
  return keys;
}

}  // namespace

Metadata model_keys(const Checkpoint& checkpoint, const Architecture& architecture) {
  return checkpoint.container() == Container::kGguf ? keys_of_gguf(checkpoint)
                                                    : keys_of_folder(checkpoint, architecture);
}

void record_conversion(const Mix& mix, const ConversionRecord& record, Metadata& keys) {
  const std::string name = utf8::repair(record.source.name);
  if (keys.find("general.name") == nullptr)
    keys.set("general.name", name.substr(name.find('/') + 1));
  keys.set("general.file_type", static_cast<uint32_t>(mix.id));
  keys.set("general.quantization_version", kQuantizationVersion);
  // A file that is converted again still derives from its first source.
  if (keys.find("general.source.name") == nullptr) {
    keys.set("general.source.name", name);
    if (!record.source.revision.empty())
      keys.set("general.source.revision", record.source.revision);
  }
  keys.set("lathe.convert.version", std::string(LATHE_VERSION));
  keys.set("lathe.convert.source", name);
  keys.set("lathe.convert.options", utf8::repair(record.options));
  if (!record.calibration_sha256.empty())
    keys.set("lathe.convert.calibration_sha256", record.calibration_sha256);
}

}  // namespace lathe::convert
