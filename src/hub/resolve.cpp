#include "hub/resolve.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "formats/checkpoint.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/remote.h"
#include "hub/settings.h"

namespace lathe::hub {

namespace fs = std::filesystem;

namespace {

struct Plan {
  ModelName name;
  // Weights come last: a snapshot that has them all has everything.
  std::vector<RemoteFile> files;
  std::string entry;  // the file to open; empty for the folder
};

std::vector<RemoteFile> documents_of(const RemoteRepo& remote, const FileNames& names) {
  std::vector<RemoteFile> files;
  for (const std::string& name : names) {
    if (is_document(name)) files.push_back(remote.small_file(name));
  }
  return files;
}

Plan plan_gguf(const RemoteRepo& remote, const FileNames& names, const ModelName& name) {
  const GgufModel model = choose_gguf(gguf_models(names), name);
  Plan plan{{name.repo, model.tag}, documents_of(remote, names), model.parts.front()};
  if (!model.is_whole()) {
    fail("{} has {} of its {} parts on the hub; choose another quant", plan.name.text(),
         model.parts.size(), model.part_count);
  }
  for (const std::string& part : model.parts) plan.files.push_back(remote.file(part));
  return plan;
}

Plan plan_folder(RemoteRepo& remote, const FileNames& names, const ModelName& name,
                 const ConfigCheck& check) {
  if (names.contains(kConfigFile)) {
    const std::string source = fmt::format("{}/{}", name.repo, kConfigFile);
    const Json config = remote.read_json(kConfigFile);
    if (!config.is_object()) fail("{}: expected a JSON object", source);
    refuse_foreign_quantization(config, source);
    if (check) check(config, source);
  }
  if (!has_folder_model(names)) {
    fail("{} has neither a GGUF model nor {} with {}; look for a copy in one of those formats",
         name.repo, kConfigFile, kWeightsFile);
  }
  Plan plan{name, documents_of(remote, names), ""};
  for (const std::string& file : side_files(names)) plan.files.push_back(remote.small_file(file));
  if (names.contains(kWeightsFile)) {
    plan.files.push_back(remote.file(kWeightsFile));
    return plan;
  }
  plan.files.push_back(remote.small_file(kIndexFile));
  const std::string source = fmt::format("{}/{}", name.repo, kIndexFile);
  for (const std::string& shard : shards_of(remote.read_json(kIndexFile), source)) {
    plan.files.push_back(remote.file(shard));
  }
  return plan;
}

fs::path fetch_model(const ModelName& name, const CachedRepo& cache, const ConfigCheck& check) {
  if (is_offline()) {
    fail("{} is not in the cache, or only in part; unset HF_HUB_OFFLINE to download it",
         name.text());
  }
  RemoteRepo remote(Connection::from_environment(), name.repo);
  const FileNames names = remote.names();
  const bool gguf =
      !name.quant.empty() || (!has_folder_model(names) && !gguf_models(names).empty());
  const Plan plan = gguf ? plan_gguf(remote, names, name) : plan_folder(remote, names, name, check);
  download(remote, plan.files, cache, plan.name.text());
  if (!gguf) cache.note_absences(remote.commit(), names);
  cache.set_main(remote.commit());
  const fs::path snapshot = cache.snapshot_folder(remote.commit());
  return gguf ? snapshot / plan.entry : snapshot;
}

// `models/tiny.gguf` has the form of a hub name too, but its writer hardly means one.
bool looks_like_path(const ModelName& name) {
  const std::string repo = upper_case(name.repo);
  std::error_code unreadable;
  return name.quant.empty() && (repo.ends_with(".GGUF") || repo.ends_with(".SAFETENSORS") ||
                                fs::is_directory(fs::path(name.repo).parent_path(), unreadable));
}

}  // namespace

fs::path resolve_model(std::string_view model, const ConfigCheck& check) {
  std::error_code error;
  if (fs::exists(model, error)) return model;
  const std::optional<ModelName> name = try_parse_name(model);
  if (!name && error) fail("{}: {}", model, error.message());
  if (!name) {
    fail("{}: no such file or folder; MODEL is a path, or a hub name such as org/repo", model);
  }
  const CachedRepo cache(cache_root(), name->repo);
  if (std::optional<fs::path> path = cache.find(*name)) return *path;
  if (looks_like_path(*name) && !fs::exists(cache.folder())) {
    fail("{0}: no such file or folder; if it is a hub name, run `lathe pull {0}`", model);
  }
  return fetch_model(*name, cache, check);
}

fs::path pull(std::string_view model, const ConfigCheck& check) {
  const ModelName name = parse_name(model);
  const CachedRepo cache(cache_root(), name.repo);
  if (std::optional<fs::path> path = is_offline() ? cache.find(name) : std::nullopt) {
    log::warning("HF_HUB_OFFLINE is set, so there was no check for a newer revision");
    return *path;
  }
  return fetch_model(name, cache, check);
}

}  // namespace lathe::hub
