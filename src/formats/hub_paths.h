#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// How paths in the Hugging Face cache spell what they hold:
// models--ORG--REPO/snapshots/COMMIT/FILE.
namespace lathe {

// Absolute and without a final slash. Links stay: in the cache only they have names.
std::filesystem::path plain_path(const std::filesystem::path& path);

std::string folder_of_repo(std::string repo);
// Nothing unless the name is that of a model's folder.
std::optional<std::string> repo_of_folder(std::string_view name);

struct SnapshotPlace {
  std::string repo;
  std::string commit;
  std::filesystem::path folder;
};

// The snapshot that a file or folder lies in, if any.
std::optional<SnapshotPlace> snapshot_of(const std::filesystem::path& path);

}  // namespace lathe
