#include "formats/hub_paths.h"

#include <utility>

namespace lathe {
namespace {

constexpr std::string_view kRepoFolderPrefix = "models--";

std::string with_first_replaced(std::string text, std::string_view old, std::string_view fresh) {
  if (const size_t at = text.find(old); at != std::string::npos)
    text.replace(at, old.size(), fresh);
  return text;
}

}  // namespace

std::filesystem::path plain_path(const std::filesystem::path& path) {
  const std::filesystem::path normal = std::filesystem::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::string folder_of_repo(std::string repo) {
  return std::string(kRepoFolderPrefix) + with_first_replaced(std::move(repo), "/", "--");
}

std::optional<std::string> repo_of_folder(std::string_view name) {
  if (!name.starts_with(kRepoFolderPrefix)) return std::nullopt;
  return with_first_replaced(std::string(name.substr(kRepoFolderPrefix.size())), "--", "/");
}

std::optional<SnapshotPlace> snapshot_of(const std::filesystem::path& path) {
  for (auto at = plain_path(path); at.has_relative_path(); at = at.parent_path()) {
    if (at.parent_path().filename() != "snapshots") continue;
    if (const auto repo = repo_of_folder(at.parent_path().parent_path().filename().string())) {
      return SnapshotPlace{*repo, at.filename(), at};
    }
  }
  return std::nullopt;
}

}  // namespace lathe
