#include "host/local_models.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/inventory.h"
#include "hub/resolve.h"
#include "hub/settings.h"
#include "hub/short_names.h"

namespace lathe {
namespace {

constexpr size_t kDeepestModelFolder = 2;

struct FolderEntries {
  hub::FileNames files, folders;
};

FolderEntries visible_entries(const std::filesystem::path& folder) {
  FolderEntries entries;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (name.starts_with('.')) continue;
    if (is_file(at->path())) entries.files.insert(name);
    if (is_folder(at->path())) entries.folders.insert(name);
  }
  if (error) log::debug("cannot read {}: {}", folder.string(), error.message());
  return entries;
}

// `name` is the folder's own, or empty for the topmost, whose files are unrelated to each other.
void add_gguf_models(const std::filesystem::path& folder, const hub::FileNames& files,
                     const std::string& name, std::vector<LocalModel>& models) {
  std::vector<hub::GgufModel> found = hub::gguf_models(files);
  std::erase_if(found,
                [](const hub::GgufModel& each) { return each.is_draft || !each.is_whole(); });
  const auto path_of = [&](const std::optional<hub::GgufModel>& file) {
    return file ? folder / file->parts.front() : std::filesystem::path();
  };
  for (const hub::GgufModel& model : found) {
    if (name.empty()) {
      models.push_back({model.stem, path_of(model)});
      continue;
    }
    models.push_back({found.size() == 1 ? name : name + ":" + model.tag, path_of(model),
                      path_of(hub::usual_projector(files)),
                      path_of(hub::usual_head(files, model))});
  }
}

void add_folder_models(const std::filesystem::path& folder, const std::string& name, size_t depth,
                       std::vector<LocalModel>& models) {
  const FolderEntries entries = visible_entries(folder);
  if (depth > 0 && hub::has_folder_model(entries.files)) return models.push_back({name, folder});
  add_gguf_models(folder, entries.files, name, models);
  if (depth == kDeepestModelFolder) return;
  for (const std::string& inner : entries.folders) {
    add_folder_models(folder / inner, (std::filesystem::path(name) / inner).string(), depth + 1,
                      models);
  }
}

}  // namespace

// Other programs write to the cache too, so one repository's damage hides no other.
std::vector<LocalModel> downloaded_models() {
  const std::filesystem::path root = hub::cache_root();
  std::vector<LocalModel> models;
  for (const std::string& repo : hub::cached_repos(root)) {
    try {
      const hub::CachedRepo cache(root, repo);
      for (const hub::CachedModel& model : hub::models_of(repo, cache)) {
        if (model.commit.empty() || model.is_draft) continue;
        const std::optional<std::filesystem::path> path = cache.find(hub::parse_name(model.name));
        if (!path) continue;
        const hub::Companions companions = hub::companions_of(model.name, *path);
        models.push_back({model.name, *path, companions.projector, companions.head, true});
      }
    } catch (const std::exception& error) {
      log::debug("{} is left out: {}", repo, error.what());
    }
  }
  return models;
}

std::vector<LocalModel> models_in_folder(const std::filesystem::path& folder) {
  std::vector<LocalModel> models;
  add_folder_models(folder, "", 0, models);
  return models;
}

std::string full_model_name(std::string_view model) {
  if (path_exists(model)) return std::string(model);
  std::string name = hub::without_site(model);
  if (contains(name.substr(0, name.find(':')), '/')) return hub::without_latest(name);
  const std::vector<std::string> found =
      hub::names_meant(transformed(downloaded_models(), &LocalModel::name), name);
  if (found.size() > 1) {
    fail<UsageError>("{} could mean several models; give one of {}", name, fmt::join(found, ", "));
  }
  return found.empty() ? name : found.front();
}

}  // namespace lathe
