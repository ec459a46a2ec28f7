#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "base/json.h"
#include "formats/metadata.h"

namespace lathe::hub {

// What sees a model before anything of it is stored, and throws to refuse it.
struct EarlyChecks {
  std::function<void(const Json& config, std::string_view repo)> config;
  std::function<void(Metadata keys)> gguf_keys;
};

// Turns a MODEL argument into what `Checkpoint` opens: an existing path as it is, or a hub name
// `org/repo[:quant]` from the cache, downloading it first if it is not there.
std::filesystem::path resolve_model(std::string_view model, const EarlyChecks& checks);

// As `resolve_model`, for what `Checkpoint::vision_half` opens. Of a folder it fetches only the
// shards that hold vision tensors, whatever the other weights are.
std::filesystem::path resolve_projector(std::string_view projector, const EarlyChecks& checks);

// What was fetched with a hub name's GGUF, which is at `path`. Either may be empty.
struct Companions {
  std::filesystem::path projector, head;
};
Companions companions_of(std::string_view model, const std::filesystem::path& path);

// Brings the cache's copy of a hub name up to the newest revision, and returns its path.
std::filesystem::path pull(std::string_view model, const EarlyChecks& checks);

}  // namespace lathe::hub
