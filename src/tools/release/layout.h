#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace lathe::release {

// Which file is copied to which name. Names may not differ in letter case alone, because many
// who download the release have a disk that ignores it.
class Layout {
 public:
  // Reserves the names of the files that `pack` writes itself.
  Layout();

  // `stem`, or `stem-2` and so on, under which `stem + suffix` is free for every suffix.
  std::string free_stem(const std::string& stem, const std::vector<std::string>& suffixes) const;

  // Each throws if a name is taken or a file cannot be read. `add_folder` leaves out hidden files
  // and returns the names.
  void add(const std::string& name, const std::filesystem::path& from);
  std::vector<std::string> add_folder(const std::string& name, const std::filesystem::path& from);
  // Makes this file the release's LICENSE.
  void add_licence(const std::filesystem::path& from);
  // Has `text` written under `name`, in place of that file's own bytes.
  void rewrite(const std::string& name, std::string text) { rewritten_[name] = std::move(text); }

  const std::map<std::string, std::filesystem::path>& copies() const { return copies_; }
  const std::map<std::string, std::string>& rewritten() const { return rewritten_; }
  size_t bytes() const { return bytes_; }

 private:
  bool is_free(const std::string& name) const;
  void require_free(const std::string& name, const std::filesystem::path& from) const;

  std::map<std::string, std::filesystem::path> copies_;
  std::map<std::string, std::string> rewritten_;
  std::map<std::string, std::string> owners_;  // by lower-case name, of files and their folders
  size_t bytes_ = 0;
};

}  // namespace lathe::release
