#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "convert/cache.h"
#include "engine/options.h"
#include "host/local_models.h"
#include "hub/inventory.h"
#include "hub/resolve.h"

// From the name that a command was given to files on disk, by way of the caches.
namespace lathe {

// The path of MODEL, which is downloaded first if it is a hub name that is not in the cache.
std::filesystem::path resolve(std::string_view model, const KeyOverrides& overrides = {});
// Brings a hub name's copy in the cache up to date. Like `resolve`, it refuses a model that could
// not run before its weights are downloaded.
std::filesystem::path pull(std::string_view model, const KeyOverrides& overrides);
Checkpoint open_model(std::string_view model, const KeyOverrides& overrides);

// As `resolve`, but with a `type` it gives the cache's converted copy, made first if need be.
// The copy holds the model's overrides, so they leave `options`. Without a `type`, float weights
// get a hint.
std::filesystem::path resolve_quantized(std::string_view model, const std::string& type,
                                        EngineOptions& options);

// As `resolve`, for a projector or the vision half of a folder.
std::filesystem::path resolve_projector(std::string_view projector);

// As `resolve_quantized`, and also resolves the options' draft model and projector. If they name no
// projector, it sets the one that comes with the model.
std::filesystem::path resolve_for_chat(std::string_view model, const std::string& type,
                                       EngineOptions& options);
// The same for a model that has been found already.
std::filesystem::path resolve_local(const LocalModel& model, const std::string& type,
                                    EngineOptions& options);
// Gives the options what lies beside the model, where they name nothing else.
void adopt_companions(const LocalModel& model, EngineOptions& options);

// `path` is what `resolve` gave for `model`.
convert::Provenance provenance_of(std::string_view model, const std::filesystem::path& path);

// Downloads and converted copies, with the revision that `list` shows for each.
std::vector<hub::CachedModel> cached_models();
// Removes a download, or a copy as `list` shows it, with its copies. Returns the bytes freed.
size_t remove_download(const std::string& model);
size_t remove_copies(const std::vector<convert::Cache::Entry>& copies);
bool is_downloaded(const std::string& model);
// The copies that `name` stands for: NAME+TYPE as `list` shows it, or all those of a model.
std::vector<convert::Cache::Entry> copies_of_path(const std::string& name);
std::vector<convert::Cache::Entry> copies_of_download(const std::string& name);

}  // namespace lathe
