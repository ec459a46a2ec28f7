#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "host/presets.h"

// Presets that clients have made, and the files that they uploaded for them.
namespace lathe {

struct CreatedModel {
  Preset preset;
  std::string licence;
};

class CreatedModels {
 public:
  // Touches nothing.
  explicit CreatedModels(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // One that cannot be read is left out, with a warning.
  std::vector<CreatedModel> list() const;
  // Replaces one of the same name.
  void store(const CreatedModel& model) const;
  // Also removes the uploads that only it used.
  void remove(const std::string& name) const;

  // Where the upload with that SHA-256 is, or would be. Makes the folder.
  std::filesystem::path upload(std::string_view sha256) const;

 private:
  std::filesystem::path file_of(const std::string& name) const;
  std::vector<std::string> uploads_in_use() const;
  void remove_unused(const std::vector<std::string>& uploads) const;

  std::filesystem::path folder_;
};

}  // namespace lathe
