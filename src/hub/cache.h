#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/selection.h"

namespace lathe::hub {

// The files of one commit that are on disk.
struct Snapshot {
  std::string commit;
  std::filesystem::path folder;
  FileNames files;
};

// One repository's folder in the cache, laid out as huggingface_hub lays it out:
//   blobs/CHECKSUM, snapshots/COMMIT/FILE (a link to the blob), refs/main, .no_exist/COMMIT/FILE
class CachedRepo {
 public:
  // Touches nothing. The hub ignores the letter case of a name, and so does this.
  CachedRepo(const std::filesystem::path& root, const std::string& repo);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path blob(std::string_view checksum) const;
  std::filesystem::path lock_file(std::string_view checksum) const;
  std::filesystem::path snapshot_folder(std::string_view commit) const;

  // That of main comes first, then the others from the newest.
  std::vector<Snapshot> snapshots() const;
  // Whether the snapshot has all that a safetensors model needs.
  bool has_whole_folder_model(const Snapshot& snapshot) const;
  // A whole model from the main branch, or from an earlier state of it.
  std::optional<std::filesystem::path> find(const ModelName& name) const;
  // Likewise a projector: a folder with all its vision shards, or else a GGUF.
  std::optional<std::filesystem::path> find_projector(const ModelName& name) const;

  void create() const;
  // The caller holds the blob's lock.
  void link(std::string_view commit, std::string_view file, std::string_view checksum) const;
  // Notes which of the usual files the commit lacks, so that their absence is no sign of damage.
  void note_absences(std::string_view commit, const FileNames& files) const;
  void set_main(std::string_view commit) const;

 private:
  std::string commit_of(std::string_view ref) const;
  bool belongs_to_other_ref(std::string_view commit) const;
  std::filesystem::path absence_marker(std::string_view commit, std::string_view file) const;

  std::filesystem::path folder_;
};

// The names of the model repositories under `root`, sorted.
std::vector<std::string> cached_repos(const std::filesystem::path& root);
// All but the folders under `folder`, if it exists. Links to folders are not followed.
std::vector<std::filesystem::directory_entry> entries_under(const std::filesystem::path& folder);

}  // namespace lathe::hub
