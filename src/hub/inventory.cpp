#include "hub/inventory.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "hub/cache.h"

namespace lathe::hub {

namespace fs = std::filesystem;

namespace {

// What deleting the folder would free: links count for nothing.
size_t bytes_under(const fs::path& folder, std::string_view suffix = "") {
  size_t bytes = 0;
  for (const fs::directory_entry& entry : entries_under(folder)) {
    if (fs::is_regular_file(entry.symlink_status()) && entry.path().string().ends_with(suffix)) {
      bytes += entry.file_size();
    }
  }
  return bytes;
}

FileNames files_of_every_revision(const CachedRepo& cache) {
  FileNames files;
  for (Snapshot& snapshot : cache.snapshots()) files.merge(snapshot.files);
  return files;
}

// Unlinks `path`, unless a link among its parents leads out of the repository's folder.
void remove_inside(const CachedRepo& cache, const fs::path& path) {
  const std::string parent = fs::weakly_canonical(path.parent_path()).string() + "/";
  if (parent.starts_with(fs::canonical(cache.folder()).string() + "/")) fs::remove(path);
}

// The names of the blobs that snapshots link to.
FileNames blobs_in_use(const CachedRepo& cache) {
  FileNames blobs;
  for (const fs::directory_entry& entry : entries_under(cache.folder() / "snapshots")) {
    if (entry.is_symlink()) blobs.insert(fs::read_symlink(entry).filename());
  }
  return blobs;
}

bool holds_only_companions(const CachedRepo& cache) {
  const FileNames files = files_of_every_revision(cache);
  const auto is_companion = [](const std::string& file) {
    return is_document(file) || !gguf_projectors({file}).empty() || usual_head({file}, {});
  };
  return std::ranges::all_of(files, is_companion) &&
         bytes_under(cache.folder(), ".incomplete") == 0;
}

void remove_quant(const CachedRepo& cache, const ModelName& name) {
  const std::vector<GgufModel> models = gguf_models(files_of_every_revision(cache));
  if (matching(models, name.quant).empty()) {
    fail("{} is not in the cache; `lathe list` shows what is", name.text());
  }
  const std::string stem = choose_gguf(models, name).stem;
  const FileNames used_before = blobs_in_use(cache);
  for (const Snapshot& snapshot : cache.snapshots()) {
    for (const std::string& file : snapshot.files) {
      const std::vector<GgufModel> owner = gguf_models({file});
      if (!owner.empty() && owner[0].stem == stem) remove_inside(cache, snapshot.folder / file);
    }
  }
  const FileNames used_after = blobs_in_use(cache);
  for (const std::string& blob : used_before) {
    if (!used_after.contains(blob)) remove_inside(cache, cache.blob(blob));
  }
}

}  // namespace

std::vector<CachedModel> models_of(const std::string& repo, const CachedRepo& cache) {
  std::map<std::string, std::string> tags;
  for (const GgufModel& model : gguf_models(files_of_every_revision(cache))) {
    tags[model.stem] = model.tag;
  }
  std::map<std::string, CachedModel> found;
  for (const Snapshot& snapshot : cache.snapshots()) {
    const auto add = [&](const std::string& name, const auto& files, bool whole) {
      CachedModel& model = found[name];
      if (!model.commit.empty()) return;
      model = {name, 0, whole ? snapshot.commit : ""};
      for (const std::string& file : files) model.bytes += fs::file_size(snapshot.folder / file);
    };
    FileNames rest = snapshot.files;
    for (const GgufModel& model : gguf_models(snapshot.files)) {
      const std::string name = repo + ":" + tags[model.stem];
      add(name, model.parts, model.is_whole());
      found[name].is_draft = model.is_draft;
      for (const std::string& part : model.parts) rest.erase(part);
    }
    if (cache.has_whole_folder_model(snapshot)) add(repo, rest, true);
  }
  if (found.empty()) return {{repo, bytes_under(cache.folder()), ""}};
  std::vector<CachedModel> models = transformed(found, [](auto& entry) { return entry.second; });
  if (const size_t bytes = bytes_under(cache.folder(), ".incomplete")) {
    models.push_back({repo, bytes, ""});
  }
  return models;
}

std::vector<CachedModel> list_models(const fs::path& root) {
  std::vector<CachedModel> models;
  for (const std::string& repo : cached_repos(root)) {
    const std::vector<CachedModel> more = models_of(repo, CachedRepo(root, repo));
    models.insert(models.end(), more.begin(), more.end());
  }
  return models;
}

size_t remove_model(const fs::path& root, std::string_view model) {
  const ModelName name = parse_name(model);
  const CachedRepo cache(root, name.repo);
  if (!fs::exists(cache.folder())) {
    fail("{} is not in the cache; `lathe list` shows what is", name.text());
  }
  if (fs::is_symlink(cache.folder())) {
    fail("{} is a link that leads out of the cache; remove it by hand", cache.folder().string());
  }
  const size_t before = bytes_under(cache.folder());
  if (!name.quant.empty()) remove_quant(cache, name);
  if (name.quant.empty() || holds_only_companions(cache)) fs::remove_all(cache.folder());
  return before - std::min(before, bytes_under(cache.folder()));
}

void remove_unfinished(const fs::path& root, std::string_view model) {
  const ModelName name = parse_name(model);
  const CachedRepo cache(root, name.repo);
  if (!fs::exists(cache.folder())) return;
  for (const fs::directory_entry& entry : entries_under(cache.folder() / "blobs")) {
    if (entry.path().extension() == ".incomplete") remove_inside(cache, entry.path());
  }
  const std::vector<GgufModel> own =
      matching(gguf_models(files_of_every_revision(cache)), name.quant);
  if (!name.quant.empty() && own.size() == 1 && !own.front().is_whole()) remove_quant(cache, name);
  const auto is_partial = [](const CachedModel& each) { return each.commit.empty(); };
  if (std::ranges::all_of(models_of(name.repo, cache), is_partial)) remove_model(root, name.repo);
}

}  // namespace lathe::hub
