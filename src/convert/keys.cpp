#include "convert/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/utf8.h"
#include "formats/model_card.h"
#include "formats/rotated_files.h"
#include "formats/stored_embedding.h"
#include "formats/stored_sampling.h"
#include "models/registry.h"
#include "text/gguf_keys.h"

namespace lathe::convert {
namespace {

constexpr uint32_t kQuantizationVersion = 2;

// These describe how the source was stored, and would be false of the new file.
constexpr std::array<std::string_view, 6> kStorageKeys{kRotationKeys,       "split.",
                                                       "quantize.",         "lathe.convert.",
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

void copy_licence(const std::filesystem::path& card, Metadata& keys) {
  if (!is_file(card)) return;
  for (const auto& [field, key] : {std::pair{"license", "general.license"},
                                   {"license_name", "general.license.name"},
                                   {"license_link", "general.license.link"}}) {
    try {
      const std::vector<std::string> values = front_matter_values(card, field);
      if (values.size() == 1) keys.set(key, values.front());
    } catch (const Error& error) {
      return log::warning("no licence is recorded: {}", error.what());
    }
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
  write_stored_sampling(read_stored_sampling(checkpoint), keys);
  if (const std::optional<StoredPooling> pooling = architecture.dimensions().pooling) {
    write_stored_pooling(*pooling, keys);
    write_stored_embedding(read_stored_embedding(checkpoint), keys);
  }
  if (const Weight& segments = architecture.ends().segments)
    keys.set("tokenizer.ggml.token_type_count", static_cast<uint32_t>(segments.outputs()));
  write_tokenizer_keys(checkpoint, architecture.dimensions().vocabulary, keys);
  return keys;
}

}  // namespace

Metadata projector_keys(const Checkpoint& checkpoint) {
  if (checkpoint.container() == Container::kGguf) return keys_of_gguf(checkpoint);
  Metadata keys;
  keys.set("general.architecture", std::string("clip"));
  keys.set("general.type", std::string("mmproj"));
  copy_licence(checkpoint.path() / "README.md", keys);
  return keys;
}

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
