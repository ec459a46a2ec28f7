#include "hub/resolve.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "formats/checkpoint.h"
#include "formats/gguf_reader.h"
#include "formats/halves.h"
#include "formats/model_folder.h"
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
  std::string entry;                    // the file to open; empty for the folder
  std::vector<std::string> parts = {};  // of the GGUF that was asked for
};

std::vector<RemoteFile> documents_of(const RemoteRepo& remote, const FileNames& names) {
  std::vector<RemoteFile> files;
  for (const std::string& name : names) {
    if (is_document(name)) files.push_back(remote.small_file(name));
  }
  return files;
}

void add_parts(const RemoteRepo& remote, const GgufModel& model, Plan& plan) {
  if (!model.is_whole()) {
    fail("{} has {} of its {} parts on the hub; choose another quant", plan.name.text(),
         model.parts.size(), model.part_count);
  }
  for (const std::string& part : model.parts) plan.files.push_back(remote.file(part));
}

Plan plan_gguf(const RemoteRepo& remote, const FileNames& names, const ModelName& name) {
  const GgufModel model = choose_gguf(gguf_models(names), name);
  Plan plan{{name.repo, model.tag}, documents_of(remote, names), model.parts.front(), model.parts};
  if (const std::optional<GgufModel> projector = usual_projector(names)) {
    add_parts(remote, *projector, plan);
  } else if (!gguf_projectors(names).empty()) {
    log::warning("{0} has several projectors; for images, choose one with --mmproj {0}:FILE",
                 name.repo);
  }
  if (const std::optional<GgufModel> head = usual_head(names, model))
    add_parts(remote, *head, plan);
  add_parts(remote, model, plan);
  return plan;
}

Plan plan_shards(RemoteRepo& remote, const FileNames& names, const ModelName& name,
                 const TensorFilter& wanted) {
  Plan plan{name, documents_of(remote, names), ""};
  for (const std::string& file : side_files(names)) plan.files.push_back(remote.small_file(file));
  if (names.contains(kWeightsFile)) {
    plan.files.push_back(remote.file(kWeightsFile));
    return plan;
  }
  plan.files.push_back(remote.small_file(kIndexFile));
  const std::string source = fmt::format("{}/{}", name.repo, kIndexFile);
  for (const std::string& shard : shards_of(remote.read_json(kIndexFile), source, wanted)) {
    plan.files.push_back(remote.file(shard));
  }
  return plan;
}

Plan plan_folder(RemoteRepo& remote, const FileNames& names, const ModelName& name,
                 const EarlyChecks& checks) {
  if (names.contains(kConfigFile)) {
    const std::string source = fmt::format("{}/{}", name.repo, kConfigFile);
    const Json config = remote.read_json(kConfigFile);
    if (!config.is_object()) fail("{}: expected a JSON object", source);
    refuse_foreign_quantization(config, source);
    checks.config(config, name.repo);
  }
  if (constexpr std::string_view kFile = "hf_quant_config.json"; names.contains(kFile)) {
    refuse_foreign_quantization(remote.read_json(kFile), fmt::format("{}/{}", name.repo, kFile));
  }
  if (!has_folder_model(names)) {
    fail("{} has neither a GGUF model nor {} with {}; look for a copy in one of those formats",
         name.repo, kConfigFile, kWeightsFile);
  }
  if (!names.contains("tokenizer.json") && !names.contains("tokenizer.model") &&
      !names.contains(fmt::format("{}tokenizer.json", kPlainTokenizerFolder))) {
    fail(
        "{} has neither tokenizer.json nor tokenizer.model; look for a GGUF of it, or a copy in "
        "transformers' format",
        name.repo);
  }
  return plan_shards(remote, names, name, {});
}

Plan plan_projector(RemoteRepo& remote, const FileNames& names, const ModelName& name,
                    const EarlyChecks& checks) {
  const Json config =
      name.quant.empty() && has_folder_model(names) ? remote.read_json(kConfigFile) : Json();
  if (has_two_halves(config)) {
    if (checks.config) checks.config(config, name.repo);
    return plan_shards(remote, names, name, is_vision_tensor);
  }
  const std::vector<GgufModel> projectors = gguf_projectors(names);
  if (projectors.empty()) {
    fail("{} has no mmproj file, and no vision encoder that lathe knows", name.text());
  }
  const auto usual = name.quant.empty() ? usual_projector(names) : std::nullopt;
  const GgufModel projector = usual ? *usual : choose_gguf(projectors, name);
  Plan plan{name, documents_of(remote, names), projector.parts.front(), projector.parts};
  add_parts(remote, projector, plan);
  return plan;
}

RemoteRepo open_remote(const ModelName& name) {
  if (is_offline()) {
    fail("{} is not in the cache, or only in part; unset HF_HUB_OFFLINE to download it",
         name.text());
  }
  return {Connection::from_environment(), name.repo};
}

// Refuses a block type that lathe lacks. Most headers are short, but a vocabulary takes megabytes.
Metadata read_remote_keys(RemoteRepo& remote, const RemoteFile& file, const std::string& source) {
  std::string start;
  for (size_t bytes = size_t{1} << 18;; bytes *= 2) {
    start += remote.read_range(file, start.size(), std::min(bytes, file.size));
    if (std::optional<Metadata> keys = read_gguf_start(start, file.size, source)) return *keys;
  }
}

void check_headers(const Plan& plan, RemoteRepo& remote, const CachedRepo& cache,
                   const EarlyChecks& checks) {
  const auto is_cached = [&](const std::string& part) {
    return fs::exists(cache.blob(remote.file(part).checksum)) ||
           fs::exists(cache.snapshot_folder(remote.commit()) / part);
  };
  if (std::ranges::all_of(plan.parts, is_cached)) return;
  for (const std::string& part : plan.parts) {
    Metadata keys = read_remote_keys(remote, remote.file(part), plan.name.repo + "/" + part);
    if (part == plan.entry && checks.gguf_keys) checks.gguf_keys(std::move(keys));
  }
}

fs::path carry_out(const Plan& plan, RemoteRepo& remote, const CachedRepo& cache,
                   const EarlyChecks& checks) {
  require_space(remote, plan.files, cache, plan.name.text());
  check_headers(plan, remote, cache, checks);
  download(remote, plan.files, cache, plan.name.text());
  if (plan.entry.empty()) cache.note_absences(remote.commit(), remote.names());
  cache.set_main(remote.commit());
  const fs::path snapshot = cache.snapshot_folder(remote.commit());
  return plan.entry.empty() ? snapshot : snapshot / plan.entry;
}

fs::path fetch_model(const ModelName& name, const CachedRepo& cache, const EarlyChecks& checks) {
  RemoteRepo remote = open_remote(name);
  const FileNames names = remote.names();
  const bool gguf =
      !name.quant.empty() || (!has_folder_model(names) && !gguf_models(names).empty());
  return carry_out(gguf ? plan_gguf(remote, names, name) : plan_folder(remote, names, name, checks),
                   remote, cache, checks);
}

// `models/tiny.gguf` has the form of a hub name too, but its writer hardly means one.
bool looks_like_path(const ModelName& name) {
  const std::string repo = ascii::upper_case(name.repo);
  return name.quant.empty() && (repo.ends_with(".GGUF") || repo.ends_with(".SAFETENSORS") ||
                                is_folder(fs::path(name.repo).parent_path()));
}

}  // namespace

fs::path resolve_model(std::string_view model, const EarlyChecks& checks) {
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
  return fetch_model(*name, cache, checks);
}

fs::path resolve_projector(std::string_view projector, const EarlyChecks& checks) {
  std::error_code error;
  if (fs::exists(projector, error)) return projector;
  const std::optional<ModelName> name = try_parse_name(projector);
  if (!name || looks_like_path(*name)) {
    fail("{}: {}; a projector is a path, or a hub name such as org/repo", projector,
         error ? error.message() : "no such file or folder");
  }
  const CachedRepo cache(cache_root(), name->repo);
  if (std::optional<fs::path> path = cache.find_projector(*name)) return *path;
  RemoteRepo remote = open_remote(*name);
  return carry_out(plan_projector(remote, remote.names(), *name, checks), remote, cache, checks);
}

Companions companions_of(std::string_view model, const fs::path& path) {
  if (path == model) return {};
  for (const Snapshot& snapshot : CachedRepo(cache_root(), parse_name(model).repo).snapshots()) {
    if (!path.string().starts_with((snapshot.folder / "").string())) continue;
    const auto path_of = [&](const std::optional<GgufModel>& companion) {
      return companion ? snapshot.folder / companion->parts.front() : fs::path();
    };
    const std::vector<GgufModel> own = gguf_models({path.filename().string()});
    return {path_of(usual_projector(snapshot.files)),
            own.empty() ? fs::path() : path_of(usual_head(snapshot.files, own.front()))};
  }
  return {};
}

fs::path pull(std::string_view model, const EarlyChecks& checks) {
  const ModelName name = parse_name(model);
  const CachedRepo cache(cache_root(), name.repo);
  if (std::optional<fs::path> path = is_offline() ? cache.find(name) : std::nullopt) {
    log::warning("HF_HUB_OFFLINE is set, so there was no check for a newer revision");
    return *path;
  }
  return fetch_model(name, cache, checks);
}

}  // namespace lathe::hub
