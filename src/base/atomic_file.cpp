#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/held_signals.h"

namespace lathe {
namespace {

// Static storage, because a signal handler may neither lock nor follow memory that can be freed.
struct UnfinishedFile {
  std::atomic<bool> active;
  std::array<char, PATH_MAX> path;
};
std::array<UnfinishedFile, AtomicFile::kMaxOpen> unfinished_files;
bool cleans_up_on_signals = false;

void remove_unfinished_files(int number) {
  AtomicFile::remove_unfinished();
  std::signal(number, SIG_DFL);
  std::raise(number);
  // The first process of a container does not die of a signal's default action.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, number);
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
  _exit(128 + number);
}

void watch_fatal_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = remove_unfinished_files;
    sigaction(number, &action, nullptr);
  }
}

size_t register_unfinished_file(const std::string& path) {
  if (path.size() >= PATH_MAX) fail("cannot create {}: the path is too long", path);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (cleans_up_on_signals) watch_fatal_signals();
  for (size_t slot = 0; slot < unfinished_files.size(); ++slot) {
    UnfinishedFile& file = unfinished_files[slot];
    if (file.active) continue;
    file.path[path.copy(file.path.data(), path.size())] = '\0';
    file.active = true;
    return slot;
  }
  fail("cannot write more than {} files at once", AtomicFile::kMaxOpen);
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path target, unsigned most_permissions)
    : target_(std::move(target)) {
  struct stat existing {};
  const bool replaces = stat(target_.c_str(), &existing) == 0;
  if (!replaces && errno != ENOENT) fail_system("cannot write {}", target_.string());
  if (!target_.has_filename() || (replaces && !S_ISREG(existing.st_mode))) {
    fail("cannot write {}: it is not a regular file; give a file's name", target_.string());
  }
  constexpr size_t kNameKept = 64;
  const std::string name = fmt::format(
      ".{}.{:08x}.tmp", target_.filename().string().substr(0, kNameKept), std::random_device()());
  temporary_ = std::filesystem::absolute(target_).parent_path() / name;
  slot_ = register_unfinished_file(temporary_.string());
  const mode_t mode = (replaces ? existing.st_mode : 0666) & most_permissions;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) abandon();
}

AtomicFile::~AtomicFile() { discard(); }

void AtomicFile::write(std::span<const std::byte> bytes) {
  require_open();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) abandon();
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  require_open();
  if (fsync(descriptor_) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0) abandon();
  close(std::exchange(descriptor_, -1));
  discard();
  sync_folder(temporary_.parent_path());
}

void AtomicFile::commit_together(std::span<AtomicFile* const> files) {
  for (AtomicFile* file : files) {
    file->require_open();
    if (fsync(file->descriptor_) != 0) file->abandon();
  }
  const HeldSignals held;
  for (AtomicFile* file : files) file->commit();
}

void AtomicFile::clean_up_on_signals() { cleans_up_on_signals = true; }

void AtomicFile::remove_unfinished() {
  bool removed = false;
  for (const UnfinishedFile& file : unfinished_files) {
    if (file.active) removed |= unlink(file.path.data()) == 0;
  }
  if (!removed) return;
  constexpr std::string_view kNotice = "\ninterrupted; the unfinished output was removed\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, kNotice.data(), kNotice.size());
}

void AtomicFile::require_open() const {
  if (descriptor_ < 0)
    fail("cannot write {}: it was already finished or given up", target_.string());
}

void AtomicFile::discard() {
  if (descriptor_ >= 0) {
    close(std::exchange(descriptor_, -1));
    unlink(temporary_.c_str());
  }
  if (slot_ < kMaxOpen) unfinished_files[std::exchange(slot_, kMaxOpen)].active = false;
}

void AtomicFile::abandon() {
  const int code = errno;
  discard();
  if (code == ENOSPC || code == EDQUOT) {
    fail("cannot write {}: the disk is full; free some space or choose another place",
         target_.string());
  }
  errno = code;
  fail_system("cannot write {}", target_.string());
}

void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace lathe
