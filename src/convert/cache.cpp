#include "convert/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/atomic_file.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/file_lock.h"
#include "base/log.h"
#include "base/os.h"
#include "base/paths.h"
#include "convert/privacy.h"

namespace lathe::convert {

namespace fs = std::filesystem;

namespace {

// Raise this when the same source would convert to other bytes.
constexpr int kConverterRevision = 2;
constexpr const char* kSourceFile = "source";

class FolderLock {
 public:
  // It delegates, so that the destructor runs if the wait is stopped.
  explicit FolderLock(const fs::path& folder) : FolderLock() {
    // Whoever held the lock may have removed the folder.
    do {
      release();
      std::error_code error;
      fs::create_directories(folder, error);
      if (error)
        fail("cannot create {}: {}; set HF_HOME to a place that you can write", folder.string(),
             error.message());
      descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
      if (descriptor_ < 0 && errno != ENOENT) fail_system("cannot open {}", folder.string());
    } while (descriptor_ < 0 || !acquire());
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { release(); }

 private:
  FolderLock() = default;

  // Where the file system has no locks the work may be done twice, but files still appear whole.
  bool acquire() const {
    lock_file(descriptor_,
              [] { log::info("waiting for another process that is converting this model"); });
    struct stat status {};
    return fstat(descriptor_, &status) != 0 || status.st_nlink > 0;
  }

  void release() const {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor_ = -1;
};

std::string short_hash(std::string_view text) { return sha256_of(text).substr(0, 32); }

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

// Hashing the weights would take as long as converting them. Any write moves a file's change
// time, which unlike its modification time cannot be set back.
std::string stamp_of(const Checkpoint& checkpoint) {
  std::string facts = fmt::format("{} {}", LATHE_VERSION, kConverterRevision);
  facts += checkpoint.overrides().text();
  for (const fs::path& file : input_files(checkpoint)) {
    struct stat status {};
    if (stat(file.c_str(), &status) != 0) continue;
    const timespec changed = os::change_time(status);
    facts += fmt::format("\n{} {} {} {}.{}", file.filename().string(), status.st_size,
                         status.st_ino, changed.tv_sec, changed.tv_nsec);
  }
  return short_hash(facts);
}

// From TYPE-STAMP.gguf, or from its temporary name, which has a dot in front.
std::string type_of_copy(const fs::path& file) {
  const std::string name = file.filename();
  const size_t start = name.starts_with('.') ? 1 : 0;
  return name.substr(start, name.find('-') - start);
}

// With the lock held, a temporary file is what a killed process left.
void remove_outdated(const fs::path& folder, std::string_view type) {
  for (const fs::path& file : files_in(folder)) {
    if (file.extension() == ".tmp" || type_of_copy(file) == type) fs::remove(file);
  }
}

}  // namespace

fs::path Cache::get(const std::string& source, const fs::path& path, const KeyOverrides& overrides,
                    Options options) const {
  const fs::path folder = folder_ / short_hash(source);
  fs::path file =
      folder / fmt::format("{}-{}.gguf", options.mix.name, stamp_of(Checkpoint(path, overrides)));
  if (path_exists(file)) return file;
  const FolderLock lock(folder);
  if (fs::exists(file)) return file;

  remove_outdated(folder, options.mix.name);
  // Opened after it was stamped, so a change in between causes a miss and never a stale hit.
  const Checkpoint checkpoint(path, overrides);
  // The user did not choose this place, and others may be able to reach it.
  if (!is_reachable_by_all(checkpoint)) {
    std::error_code unsupported;
    fs::permissions(folder, fs::perms::owner_all, unsupported);
  }
  AtomicFile label(folder / kSourceFile);
  label.write(source);
  label.commit();
  options.replaces_output = true;  // without locks, another process may finish first
  options.for_lathe_only = true;
  convert_model(checkpoint, file, options);
  return file;
}

std::vector<Cache::Entry> Cache::entries() const {
  std::vector<Entry> found;
  for (const fs::path& folder : files_in(folder_)) {
    std::error_code gone;
    if (!fs::exists(folder / kSourceFile, gone)) continue;
    const std::string source(MappedFile(folder / kSourceFile).text());
    for (const fs::path& file : files_in(folder)) {
      const std::string name = file.filename();
      const size_t bytes = fs::file_size(file, gone);
      if (gone || name.find(".gguf") == std::string::npos) continue;
      found.push_back({source, type_of_copy(file), file, bytes, file.extension() == ".tmp"});
    }
  }
  std::sort(found.begin(), found.end(),
            [](const Entry& a, const Entry& b) { return a.name() < b.name(); });
  return found;
}

void Cache::remove(const Entry& entry) {
  const fs::path folder = entry.path.parent_path();
  const FolderLock lock(folder);
  remove_outdated(folder, entry.type);
  if (files_in(folder).size() <= 1) fs::remove_all(folder);
}

}  // namespace lathe::convert
