#include "tools/release/layout.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/placeholder.h"
#include "base/utf8.h"
#include "tools/release/folder.h"

namespace lathe::release {

Layout::Layout() {
  owners_[ascii::lower_case(kCardName)] = "the model card; rename it, or attach it with --report";
  owners_[ascii::lower_case(kLicenceName)] = "the licence; pass it with --license";
  owners_[ascii::lower_case(kChecksumsName)] = "the checksums that pack writes; leave it out";
  owners_[ascii::lower_case(kManifestName)] = "the manifest that pack writes; leave it out";
  owners_[".git"] = owners_[".cache"] = "a folder that downloading adds; rename it";
}

bool Layout::is_free(const std::string& name) const {
  return !owners_.contains(ascii::lower_case(name));
}

void Layout::require_free(const std::string& name, const std::filesystem::path& from) const {
  if (is_free(name)) return;
  fail("{} would have the same name as {}", from.string(), owners_.at(ascii::lower_case(name)));
}

std::string Layout::free_stem(const std::string& stem,
                              const std::vector<std::string>& suffixes) const {
  for (size_t number = 1;; ++number) {
    std::string name = number == 1 ? stem : fmt::format("{}-{}", stem, number);
    const auto fits = [&](const std::string& suffix) { return is_free(name + suffix); };
    if (std::ranges::all_of(suffixes, fits)) return name;
  }
}

void Layout::add(const std::string& name, const std::filesystem::path& from) {
  const MappedFile file(from);
  if (file.text().starts_with("version https://git-lfs")) refuse_placeholder(file);
  if (!utf8::is_well_formed(name)) {
    fail("the name of {} is not UTF-8; rename it", utf8::printable(from.string()));
  }
  require_free(name, from);
  const std::string owner = fmt::format("{}; rename one of them", from.string());
  size_t depth = 0;
  for (std::filesystem::path at = ascii::lower_case(name); !at.empty();
       at = at.parent_path(), ++depth) {
    if (depth > 0 && copies_.contains(name.substr(0, at.native().size()))) {
      fail("the folder for {} would have the same name as {}", from.string(), owners_.at(at));
    }
    owners_.emplace(at, owner);
  }
  if (owners_.size() > kMaxFiles || depth > kMaxFolderDepth) {
    fail("cannot add {}: a release holds at most {} files and folders, {} deep; pack an archive",
         from.string(), kMaxFiles, kMaxFolderDepth);
  }
  copies_[name] = from;
  bytes_ += file.size();
}

std::vector<std::string> Layout::add_folder(const std::string& name,
                                            const std::filesystem::path& from) {
  require_free(name, from);
  const auto is_hidden = [](const std::string& inner) {
    return std::filesystem::path(inner).filename().native().starts_with('.');
  };
  std::vector<std::string> names;
  for (const auto& [inner, problem] : list_folder(from, is_hidden)) {
    if (!problem.empty()) fail("{} {}; replace or remove it", (from / inner).string(), problem);
    add(names.emplace_back(fmt::format("{}/{}", name, inner)), from / inner);
  }
  if (names.empty()) fail("{} holds no files", from.string());
  return names;
}

void Layout::add_licence(const std::filesystem::path& from) {
  owners_.erase(ascii::lower_case(kLicenceName));
  add(std::string(kLicenceName), from);
}

}  // namespace lathe::release
