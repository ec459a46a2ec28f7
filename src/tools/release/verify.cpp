#include "tools/release/verify.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/placeholder.h"
#include "base/progress.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "formats/model_card.h"
#include "tools/release/checksums.h"
#include "tools/release/folder.h"
#include "tools/release/licence_ids.h"
#include "tools/release/manifest.h"
#include "tools/release/reports.h"

namespace lathe::release {
namespace {

namespace fs = std::filesystem;

// What git, the hub and its client put beside the files of a repository.
bool comes_with_download(const std::string& name) {
  return name == ".git" || name == ".cache/huggingface";
}

bool leads_outside(const std::string& name) {
  return name.starts_with('/') || contains(fmt::format("/{}/", name), "/../");
}

class Verifier {
 public:
  explicit Verifier(const fs::path& folder)
      : folder_(folder), listing_(list_folder(folder, comes_with_download)) {}

  Verification run() {
    read(kChecksumsName, [&](const fs::path& path) { read_checksums(path); });
    read(kManifestName, [&](const fs::path& path) { manifest_ = read_manifest(path); });
    check_names();
    hash_files();
    compare_hashes();
    if (manifest_) {
      check_manifest(*manifest_);
      check_licences(*manifest_);
      check_verdicts(*manifest_);
      result_.licence = manifest_->licence;
      result_.reports = manifest_->reports;
    }
    return result_;
  }

 private:
  void report(std::string_view file, std::string problem) {
    result_.faults.insert({std::string(file), std::move(problem)});
  }

  bool is_readable(const std::string& name) const {
    const auto entry = listing_.find(name);
    return entry != listing_.end() && entry->second.empty();
  }

  void require(const std::string& name) {
    if (listing_.contains(name)) return;
    report(name, leads_outside(name) ? "is outside the folder, and was not read" : "is missing");
  }

  // The only way to a file's contents. A failure becomes that file's fault.
  void read(std::string_view name, const std::function<void(const fs::path&)>& action) {
    require(std::string(name));
    if (!is_readable(std::string(name))) return;
    try {
      action(folder_ / name);
    } catch (const Error& error) {
      report(name, error.what());
    }
  }

  // Editors leave spaces around a name and Windows writes backslashes, yet a name may hold both.
  std::string intended_name(const std::string& written) const {
    if (listing_.contains(written)) return written;
    std::string name(trimmed(written, " \t"));
    if (!listing_.contains(name)) std::ranges::replace(name, '\\', '/');
    if (name.starts_with("./")) name.erase(0, 2);
    return listing_.contains(name) ? name : written;
  }

  void read_checksums(const fs::path& path) {
    refuse_placeholder(MappedFile(path));
    std::map<std::string, std::string> checksums;
    size_t lines = 0;
    for_each_line(path, [&](std::string_view line, size_t number) {
      if (++lines > 2 * kMaxFiles) fail("has more than {} lines", 2 * kMaxFiles);
      if (line[line.find_first_not_of(" \t")] == '#') return;
      const std::optional<Checksum> checksum = parse_checksum_line(line);
      if (!checksum) {
        return report(kChecksumsName,
                      fmt::format("line {} is not a SHA-256 and a file's name", number));
      }
      const auto entry = checksums.emplace(intended_name(checksum->name), checksum->sha256).first;
      if (entry->second != checksum->sha256) {
        report(entry->first,
               fmt::format("has a second, different checksum in line {} of SHA256SUMS", number));
      }
    });
    // A list that was made with `sha256sum *` names itself, and cannot hold its own checksum.
    checksums.erase(std::string(kChecksumsName));
    checksums_ = std::move(checksums);
  }

  void check_names() {
    require(std::string(kCardName));
    require(std::string(kLicenceName));
    for (const auto& [name, problem] : listing_) {
      if (!problem.empty()) report(name, problem + ", and was not read");
      if (name == kChecksumsName || name == ".gitattributes") continue;
      if (checksums_ && !checksums_->contains(name)) {
        report(name, "is not listed in SHA256SUMS");
      } else if (manifest_ && !manifest_->files.contains(name) && name != kCardName &&
                 name != kManifestName) {
        report(name, "is not in the manifest, so no licence covers it");
      }
    }
  }

  void hash_files() {
    std::set<std::string> names;
    if (checksums_) {
      for (const auto& entry : *checksums_) names.insert(entry.first);
    }
    if (manifest_) {
      for (const auto& entry : manifest_->files) names.insert(entry.first);
    }
    for (const std::string& name : names) {
      std::error_code error;
      const size_t bytes = is_readable(name) ? fs::file_size(folder_ / name, error) : 0;
      if (!error) result_.bytes += bytes;
    }
    Progress progress("verifying", result_.bytes, ProgressState::Unit::kBytes);
    for (const std::string& name : names) {
      read(name, [&](const fs::path& path) {
        found_[name] =
            fingerprint(path, [&](std::string_view piece) { progress.advance(piece.size()); });
      });
    }
    result_.files = found_.size();
  }

  std::string describe_change(const std::string& name, const Fingerprint& found) const {
    if (!manifest_ || !manifest_->files.contains(name)) return "";
    const size_t expected = manifest_->files.at(name).bytes;
    return expected == found.bytes ? "" : fmt::format(" ({} bytes, not {})", found.bytes, expected);
  }

  void compare_hashes() {
    for (const auto& [name, found] : found_) {
      const std::string change = describe_change(name, found);
      if (checksums_ && checksums_->contains(name) && checksums_->at(name) != found.sha256) {
        report(name, "does not match its checksum" + change);
      } else if (manifest_ && manifest_->files.contains(name) &&
                 (manifest_->files.at(name).sha256 != found.sha256 || !change.empty())) {
        report(name, "does not match the manifest" + change);
      }
    }
  }

  // The manifest's list of files must be exactly what its components and reports have.
  void check_manifest(const Release& release) {
    std::set<std::string> owned{std::string(kLicenceName)};
    for (const Component& component : release.components) {
      for (const auto* names : {&component.files, &component.licences, &component.notices}) {
        owned.insert(names->begin(), names->end());
      }
    }
    for (const Report& one : release.reports) owned.insert(one.files.begin(), one.files.end());
    for (const std::string& name : owned) {
      require(name);
      if (!release.files.contains(name)) report(name, "has no checksum in the manifest");
    }
    for (const auto& [name, file] : release.files) {
      if (!owned.contains(name)) report(name, "belongs to no component or report in the manifest");
    }
  }

  void check_licences(const Release& release) {
    for (const Component& component : release.components) {
      if (component.licences.empty()) report(component.name, "has no licence");
      for (const std::string& name : component.licences) {
        if (!found_.contains(name) || found_.at(name).bytes == 0) {
          report(component.name, fmt::format("lacks its licence, {}", name));
        }
      }
      if (release.licence != kOtherLicence && component.licence_ids != std::set{release.licence}) {
        report(component.name,
               fmt::format("is not under {} alone, as the release claims", release.licence));
      }
    }
    read(kCardName, [&](const fs::path& path) {
      if (front_matter_values(path, "license") != std::vector{release.licence}) {
        fail("does not say `license: {}` in its front matter", release.licence);
      }
    });
  }

  void check_verdicts(const Release& release) {
    for (const Report& one : release.reports) {
      if (!one.gate) continue;
      read(one.name, [&](const fs::path& path) {
        if (verdict_of_report(path) == one.gate->verdict.name) return;
        fail("does not have the verdict that the manifest gives it, {}", one.gate->verdict.name);
      });
    }
  }

  fs::path folder_;
  Listing listing_;
  std::optional<std::map<std::string, std::string>> checksums_;
  std::optional<Release> manifest_;
  Fingerprints found_;
  Verification result_;
};

}  // namespace

Verification verify(const fs::path& folder) { return Verifier(folder).run(); }

}  // namespace lathe::release
