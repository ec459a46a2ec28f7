#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/os.h"

namespace lathe {

// Clients see this message, and need not learn where the server keeps its files.
FileChanged::FileChanged(const std::filesystem::path& path)
    : Error(
          fmt::format("{} was changed or cut short while in use; start again once it is whole. To "
                      "replace a file safely, copy it under another name and then rename it",
                      path.filename().string())) {}

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_system("cannot open {}", path_.string());
  try {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) fail_system("cannot read {}", path_.string());
    if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path_.string());
    size_ = status.st_size;
    modified_ = os::modification_time(status);
    if (size_ == 0) return;
    void* mapping = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_, 0);
    if (mapping == MAP_FAILED) fail_system("cannot map {}", path_.string());
    data_ = static_cast<std::byte*>(mapping);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

MappedFile::MappedFile(std::filesystem::path name, std::span<const std::byte> contents)
    : path_(std::move(name)), size_(contents.size()) {
  if (size_ == 0) return;
  void* mapping = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<std::byte*>(mapping);
  std::copy(contents.begin(), contents.end(), data_);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
  if (descriptor_ >= 0) close(descriptor_);
}

void MappedFile::read(size_t offset, std::span<std::byte> destination) const {
  if (descriptor_ < 0) {
    std::copy_n(data_ + offset, destination.size(), destination.begin());
    return;
  }
  while (!destination.empty()) {
    const ssize_t count =
        pread(descriptor_, destination.data(), destination.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system("cannot read {}", path_.string());
    if (count == 0) throw FileChanged(path_);
    offset += count;
    destination = destination.subspan(count);
  }
}

void MappedFile::read_ahead(size_t offset, size_t bytes) const {
  // Linux cuts each request down to the device's read-ahead size, which is often this.
  constexpr size_t kPiece = 128 << 10;
  static const size_t page = sysconf(_SC_PAGESIZE);
  for (size_t at = offset / page * page; at < offset + bytes; at += kPiece) {
    madvise(data_ + at, std::min(kPiece, offset + bytes - at), MADV_WILLNEED);
  }
}

bool MappedFile::has_changed() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) return true;
  const timespec modified = os::modification_time(status);
  return static_cast<size_t>(status.st_size) != size_ || modified.tv_sec != modified_.tv_sec ||
         modified.tv_nsec != modified_.tv_nsec;
}

void MappedFile::require_unchanged() const {
  if (has_changed()) throw FileChanged(path_);
}

void MappedFile::release_pages() const {
  if (data_ != nullptr) madvise(data_, size_, MADV_DONTNEED);
}

}  // namespace lathe
