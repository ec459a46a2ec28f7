#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"

// What a release holds. A file's name is its path inside the release.
namespace lathe::release {

constexpr std::string_view kCardName = "README.md";
constexpr std::string_view kChecksumsName = "SHA256SUMS";
constexpr std::string_view kLicenceName = "LICENSE";
constexpr std::string_view kManifestName = "lathe-release.json";

constexpr size_t kMaxFiles = 10'000;
constexpr size_t kMaxFolderDepth = 32;

using Command = std::vector<std::string>;

using Fingerprints = std::map<std::string, Fingerprint>;

struct Checksum {
  std::string sha256;  // in lower case
  std::string name;
};

struct Source {
  std::string name;              // on the hub, or the last part of a path
  std::string revision;          // empty if unknown
  std::filesystem::path folder;  // where its files are; empty if they are not at hand
};

// What one FILE argument stands for: a GGUF with all its parts, a folder or any other file.
struct Component {
  std::string name;
  std::string kind;  // model, projector, adapter, folder or file
  std::string architecture;
  std::string quantization;  // of a GGUF model, such as Q4_K_M
  std::vector<std::string> files;
  std::vector<Source> sources;
  Command conversion;  // empty unless lathe converted it
  std::string converted_by;
  std::set<std::string> licence_ids;  // "other" stands for a licence without a name
  std::vector<std::string> licences;
  std::vector<std::string> notices;
};

struct Verdict {
  std::string_view name;    // as a gate's report and the manifest spell it
  std::string_view phrase;  // completes "the gate ... its candidate"
};

struct GateResult {
  Verdict verdict;
  Command command;
  std::vector<Checksum> candidate_files;
  std::vector<std::string> packed;      // the release's files that were among the candidate's
  std::vector<std::string> not_packed;  // the rest of the candidate's
};

struct Report {
  std::string name;
  std::vector<std::string> files;
  std::string kind = "attachment";  // or gate, or vision
  std::string findings = {};        // as the card tells them
  std::optional<GateResult> gate = {};
};

struct Release {
  std::string name;
  std::string description;
  std::string licence;       // an identifier that the hub accepts
  std::string licence_name;  // only with "other"
  std::vector<Component> components;
  std::vector<Report> reports;
  std::vector<std::string> earlier_commands;
  Command command;
  Fingerprints files;
};

}  // namespace lathe::release
