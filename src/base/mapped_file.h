#pragma once

#include <cstddef>
#include <ctime>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace lathe {

// What was read from a file may be a mix of its old and its new contents.
class FileChanged : public Error {
 public:
  explicit FileChanged(const std::filesystem::path& path);
};

// A regular file, opened and mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);
  // A made-up file, which exists only in memory.
  MappedFile(std::filesystem::path name, std::span<const std::byte> contents);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  size_t size() const { return size_; }
  std::span<const std::byte> bytes() const { return {data_, size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // Copies a range without touching the mapping, so that it adds nothing to resident memory.
  void read(size_t offset, std::span<std::byte> destination) const;
  // Has the system start reading a range, and does not wait for it.
  void read_ahead(size_t offset, size_t bytes) const;
  // Whether its size or its time of modification is no longer what it was on opening. Renaming or
  // deleting it changes neither.
  bool has_changed() const;
  // Throws `FileChanged` if it has.
  void require_unchanged() const;
  // Gives back the resident pages of the mapping. They are read again if touched.
  void release_pages() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  timespec modified_{};
};

using MappedFiles = std::vector<std::shared_ptr<const MappedFile>>;

}  // namespace lathe
