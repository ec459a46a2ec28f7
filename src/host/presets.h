#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lathe {

// A flag of `lathe serve`, without its dashes.
struct PresetFlag {
  std::string key;
  std::string value;

  bool operator==(const PresetFlag&) const = default;
};

// A name for a model and its flags.
struct Preset {
  std::string name;
  std::string model;  // a path, or the name of a local model
  std::vector<PresetFlag> flags = {};
  std::string origin = {};  // for errors: a file and a line

  bool operator==(const Preset&) const = default;
};

struct PresetsFile {
  Preset common;  // the section [*]
  std::vector<Preset> presets;
};

// Reads the INI format that docs/several-models.md describes. Errors name the line.
PresetsFile read_presets(const std::filesystem::path& path);

// Throws unless clients can write it, and the log can show it.
void check_model_name(const std::string& name);

}  // namespace lathe
