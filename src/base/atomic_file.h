#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace lathe {

// A file that appears whole or not at all. It is written under a temporary name beside the target
// and renamed by `commit`. Without a commit the target is untouched and the temporary file is
// removed.
class AtomicFile {
 public:
  static constexpr size_t kMaxOpen = 256;  // in one process

  // A file that is replaced keeps its permissions, as far as `most_permissions` allows them.
  explicit AtomicFile(std::filesystem::path target, unsigned most_permissions = 0777);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::filesystem::path& path() const { return target_; }

  // Unbuffered. After a failure the file is gone and cannot be committed.
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();
  // For files that make sense only together: all reach the disk before the first is renamed, and
  // no signal ends the process between the renames.
  static void commit_together(std::span<AtomicFile* const> files);

  // Has temporary files removed when SIGINT, SIGTERM or SIGHUP ends the process, too. A command
  // that has its own handler for one of these keeps it, and must unwind. The library never calls
  // this.
  static void clean_up_on_signals();
  // For a signal handler that ends the process.
  static void remove_unfinished();

 private:
  void require_open() const;
  void discard();
  [[noreturn]] void abandon();

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  size_t slot_ = kMaxOpen;  // where the signal handler finds `temporary_`
};

// Makes a rename durable. Some file systems cannot, and the file is whole either way.
void sync_folder(const std::filesystem::path& folder);

}  // namespace lathe
