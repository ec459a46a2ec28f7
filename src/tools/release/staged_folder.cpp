#include "tools/release/staged_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "base/units.h"
#include "tools/release/checksums.h"

namespace lathe::release {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_existing(const fs::path& target) {
  fail("{} already exists; give --output a new folder, or remove that one first", target.string());
}

void require_vacant(const fs::path& target) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(target, error);
  if (!fs::exists(status)) return;
  if (!fs::is_directory(status) || !fs::is_empty(target, error)) refuse_existing(target);
  // An empty folder is replaced, which would strand a shell in it and cannot be done to a mount.
  struct stat own {};
  struct stat parent {};
  if (stat(target.c_str(), &own) != 0 || stat(target.parent_path().c_str(), &parent) != 0 ||
      own.st_dev != parent.st_dev || fs::equivalent(target, ".", error)) {
    fail("{} is the current folder or a mount point; give --output a new folder inside it",
         target.string());
  }
}

void require_room(const fs::path& folder, size_t bytes) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  if (error || space.capacity == 0 || space.free >= bytes) return;
  fail("the release needs {}, and {} has {} free; free some space or choose another place",
       format_bytes(bytes), folder.string(), format_bytes(space.free));
}

// Nobody may read a copy who could not read its original.
mode_t mode_like(const fs::path& original) {
  struct stat status {};
  return stat(original.c_str(), &status) == 0 ? (status.st_mode & 0066) | 0600 : 0666;
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& target, size_t bytes) : target_(fs::absolute(target)) {
  while (target_.has_relative_path() && (!target_.has_filename() || target_.filename() == ".")) {
    target_ = target_.parent_path();
  }
  require_vacant(target_);
  const fs::path parent = target_.parent_path();
  if (!is_folder(parent)) {
    fail("cannot write {}: there is no folder {}; create it first", target.string(),
         parent.string());
  }
  require_room(parent, bytes);
  temporary_ = parent / fmt::format(".lathe-pack.{:08x}.tmp", std::random_device()());
  if (mkdir(temporary_.c_str(), 0777) != 0) fail_system("cannot write {}", target_.string());
}

StagedFolder::~StagedFolder() {
  if (temporary_.empty()) return;
  std::error_code ignored;
  fs::remove_all(temporary_, ignored);
  if (DeferredSignals::caught != 0)
    log::write(log::Level::kError, "interrupted; nothing was written");
}

Fingerprint StagedFolder::write(const std::string& name, std::string_view text,
                                const fs::path& original) {
  store(name, original, [&](AtomicFile& file) { file.write(text); });
  return {text.size(), sha256_of(text)};
}

Fingerprint StagedFolder::copy(const std::string& name, const fs::path& from, Progress& progress) {
  Fingerprint result;
  store(name, from, [&](AtomicFile& file) {
    result = fingerprint(from, [&](std::string_view piece) {
      stop_if_interrupted();
      file.write(piece);
      progress.advance(piece.size());
    });
  });
  return result;
}

void StagedFolder::commit() {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(temporary_)) {
    if (entry.is_directory()) sync_folder(entry);
  }
  sync_folder(temporary_);
  stop_if_interrupted();
  struct stat empty_folder {};
  if (lstat(target_.c_str(), &empty_folder) == 0 && S_ISDIR(empty_folder.st_mode)) {
    chmod(temporary_.c_str(), empty_folder.st_mode & 07777);
  }
  // This replaces nothing but an empty folder, whatever has appeared meanwhile.
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    if (errno == ENOTEMPTY || errno == EEXIST || errno == ENOTDIR) refuse_existing(target_);
    fail_system("cannot write {}", target_.string());
  }
  temporary_.clear();
  sync_folder(target_.parent_path());
}

void StagedFolder::store(const std::string& name, const fs::path& original,
                         const std::function<void(AtomicFile&)>& fill) const {
  std::error_code ignored;  // opening the file reports it
  fs::create_directories((temporary_ / name).parent_path(), ignored);
  try {
    AtomicFile file(temporary_ / name, mode_like(original));
    fill(file);
    file.commit();
  } catch (const Error& error) {
    throw Error(replaced(error.what(), (temporary_ / name).string(), target_.string()));
  }
}

void StagedFolder::stop_if_interrupted() const {
  if (DeferredSignals::caught != 0) fail("{} was not written", target_.string());
}

}  // namespace lathe::release
