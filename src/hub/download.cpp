#include "hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/file_lock.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/units.h"

namespace lathe::hub {

namespace fs = std::filesystem;

namespace {

// Opens a file to read and append, creating it if need be.
class OpenFile {
 public:
  explicit OpenFile(const fs::path& path)
      : descriptor_(
            open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail_system("cannot write to {}", path.string());
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

fs::path partial_path(const fs::path& blob) { return blob.string() + ".incomplete"; }

bool has_size(const fs::path& path, size_t size) {
  std::error_code absent;
  return fs::file_size(path, absent) == size;
}

// A blob on its way, with the checksum of what it holds so far.
class PartialBlob {
 public:
  PartialBlob(const RemoteFile& file, const fs::path& blob, Progress& progress)
      : file_(file),
        blob_(blob),
        path_(partial_path(blob)),
        output_(path_),
        digest_(file.new_digest()),
        progress_(progress),
        progress_before_(progress.done()) {
    if (fs::file_size(path_) > file.size) restart();
    std::vector<char> buffer(1 << 20);
    while (const ssize_t count = pread(output_.descriptor(), buffer.data(), buffer.size(), size_)) {
      if (count < 0) fail_system("cannot read {}", path_.string());
      digest_.update({buffer.data(), static_cast<size_t>(count)});
      size_ += count;
    }
    progress_.jump_to(progress_before_ + size_);
  }

  size_t size() const { return size_; }
  bool is_intact() const { return digest_.hex() == file_.checksum && has_size(path_, file_.size); }

  void append(std::string_view bytes) {
    if (bytes.size() > file_.size - size_) {
      discard();
      fail("{}: the hub sent more than the {} bytes that it listed", file_.path, file_.size);
    }
    for (std::string_view rest = bytes; !rest.empty();) {
      const ssize_t count = write(output_.descriptor(), rest.data(), rest.size());
      if (count < 0) fail_system("cannot write to {}", path_.string());
      rest.remove_prefix(count);
    }
    digest_.update(bytes);
    size_ += bytes.size();
    progress_.advance(bytes.size());
  }

  void restart() {
    fs::resize_file(path_, 0);
    digest_ = file_.new_digest();
    size_ = 0;
    progress_.jump_to(progress_before_);
  }

  void discard() const { fs::remove(path_); }

  void publish() const {
    if (fsync(output_.descriptor()) != 0) fail_system("cannot write to {}", path_.string());
    fs::rename(path_, blob_);
  }

 private:
  const RemoteFile& file_;
  fs::path blob_;
  fs::path path_;
  OpenFile output_;
  Digest digest_;
  size_t size_ = 0;
  Progress& progress_;
  size_t progress_before_;
};

// The hub's storage refuses a request for all of a very large file.
void request_more(RemoteRepo& remote, const RemoteFile& file, PartialBlob& blob) {
  constexpr size_t kLongestRange = 10'000'000'000;
  const size_t first = blob.size();
  bool started = false;
  remote.stream(file, {first, std::min(file.size, first + kLongestRange)},
                [&](std::string_view bytes) {
                  if (!std::exchange(started, true) && remote.http().status() == 200)
                    blob.restart();
                  blob.append(bytes);
                });
  const bool brought_a_part = remote.http().status() == 206 && blob.size() > first;
  if (blob.size() < file.size && !brought_a_part) {
    throw TransientError(file.path + ": the download ended early");
  }
}

void fill_blob(RemoteRepo& remote, const RemoteFile& file, PartialBlob& blob, Progress& progress) {
  Backoff backoff(remote.http());
  for (size_t furthest = blob.size(); blob.size() < file.size;) {
    try {
      request_more(remote, file, blob);
    } catch (const TransientError& error) {
      if (blob.size() > furthest) backoff.reset();
      furthest = std::max(furthest, blob.size());
      progress.clear();
      backoff.wait(error);
    }
  }
}

void fetch_blob(RemoteRepo& remote, const RemoteFile& file, const fs::path& path,
                Progress& progress) {
  PartialBlob blob(file, path, progress);
  const bool resumed = blob.size() > 0;
  fill_blob(remote, file, blob, progress);
  if (resumed && !blob.is_intact()) {
    progress.clear();
    log::warning("{}: the resumed download is damaged; starting it again", file.path);
    blob.restart();
    fill_blob(remote, file, blob, progress);
  }
  if (!blob.is_intact()) {
    blob.discard();
    fail("{}: the checksum is wrong, so the download was discarded; try again", file.path);
  }
  blob.publish();
}

size_t bytes_to_fetch(const std::vector<RemoteFile>& missing, const CachedRepo& cache) {
  size_t needed = 0;
  for (const RemoteFile& file : missing) {
    if (has_size(cache.blob(file.checksum), file.size)) continue;
    std::error_code absent;
    const size_t partial = fs::file_size(partial_path(cache.blob(file.checksum)), absent);
    needed += absent || partial > file.size ? file.size : file.size - partial;
  }
  return needed;
}

std::vector<RemoteFile> missing_files(const RemoteRepo& remote, std::span<const RemoteFile> files,
                                      const CachedRepo& cache) {
  const fs::path snapshot = cache.snapshot_folder(remote.commit());
  std::vector<RemoteFile> missing;
  for (const RemoteFile& file : files) {
    if (!has_size(snapshot / file.path, file.size)) missing.push_back(file);
  }
  return missing;
}

}  // namespace

void require_space(const RemoteRepo& remote, std::span<const RemoteFile> files,
                   const CachedRepo& cache, std::string_view name) {
  const size_t needed = bytes_to_fetch(missing_files(remote, files, cache), cache);
  fs::path existing = cache.folder();
  while (!fs::exists(existing)) existing = existing.parent_path();
  const fs::space_info space = fs::space(existing);
  // A file system that cannot tell reports no capacity at all.
  if (needed > space.available && space.capacity > 0) {
    fail("{} needs {}, and {} has {} free; make room with `lathe rm`, or set HF_HOME", name,
         format_bytes(needed), existing.string(), format_bytes(space.available));
  }
}

void download(RemoteRepo& remote, std::span<const RemoteFile> files, const CachedRepo& cache,
              std::string_view name) {
  const std::vector<RemoteFile> missing = missing_files(remote, files, cache);
  size_t total = 0;
  for (const RemoteFile& file : missing) total += file.size;
  if (missing.empty()) return log::info("{} is up to date", name);
  cache.create();
  log::info("pulling {}: {} to download", name, format_bytes(bytes_to_fetch(missing, cache)));

  Progress progress("pulling", total, ProgressState::Unit::kBytes);
  for (const RemoteFile& file : missing) {
    const size_t done = progress.done() + file.size;
    const OpenFile lock(cache.lock_file(file.checksum));
    // Where the file system has no locks, the checksum still guards the result.
    lock_file(lock.descriptor(), [&] {
      progress.clear();
      log::info("waiting for another download of {}", file.path);
    });
    const fs::path blob = cache.blob(file.checksum);
    if (!has_size(blob, file.size)) fetch_blob(remote, file, blob, progress);
    cache.link(remote.commit(), file.path, file.checksum);
    progress.jump_to(done);
  }
}

}  // namespace lathe::hub
