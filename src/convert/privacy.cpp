#include "convert/privacy.h"

#include <algorithm>

#include "base/paths.h"
#include "formats/adapter.h"
#include "formats/model_folder.h"

namespace lathe::convert {

namespace fs = std::filesystem;

namespace {

void add_side_files(const fs::path& model, std::set<fs::path>& files) {
  for (const fs::path& folder :
       {model, model / "additional_chat_templates", model / kPlainTokenizerFolder}) {
    std::error_code absent;
    for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder, absent), {})) {
      const fs::path extension = file.extension();
      if (extension == ".json" || extension == ".jinja" || extension == ".model" ||
          file.filename() == "README.md") {
        files.insert(file);
      }
      if (file.string().ends_with("Pooling") || file.string().ends_with("Dense") ||
          file.string().ends_with("LogitScore"))
        files.insert(file / "config.json");
    }
  }
}

}  // namespace

std::set<fs::path> input_files(const Checkpoint& checkpoint) {
  std::set<fs::path> files;
  for (const auto& file : checkpoint.files()) files.insert(file->path());
  if (checkpoint.container() == Container::kFolder) add_side_files(checkpoint.path(), files);
  if (const Adapter* adapter = checkpoint.adapter()) {
    files.insert(adapter->files().begin(), adapter->files().end());
    if (adapter->container() == Container::kFolder) add_side_files(adapter->path(), files);
  }
  return files;
}

// A group's right counts for nothing, since the new file may belong to another group.
bool is_public(const fs::path& path) {
  const fs::file_status status = status_of(path);
  const fs::perms right =
      fs::is_directory(status) ? fs::perms::others_exec : fs::perms::others_read;
  return !fs::exists(status) || (status.permissions() & right) != fs::perms::none;
}

bool is_public(const Checkpoint& checkpoint) {
  std::set<fs::path> paths = input_files(checkpoint);
  paths.insert(checkpoint.path());
  if (const Adapter* adapter = checkpoint.adapter()) paths.insert(adapter->path());
  return std::all_of(paths.begin(), paths.end(),
                     [](const fs::path& path) { return is_public(path); });
}

bool is_reachable_by_all(const Checkpoint& checkpoint) {
  for (const auto& file : checkpoint.files()) {
    fs::path path;
    for (const fs::path& part : fs::canonical(file->path())) {
      if (!is_public(path /= part)) return false;
    }
  }
  return is_public(checkpoint);
}

}  // namespace lathe::convert
