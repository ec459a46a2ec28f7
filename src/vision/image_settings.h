#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "models/declare/settings.h"
#include "vision/resize.h"
#include "vision/tower_weights.h"

namespace lathe::vision {

// How the publisher prepares images: a GGUF's keys, or a folder's preprocessor_config.json. A
// folder's key is a JSON pointer, such as "/size/longest_edge".
class ImageSettings {
 public:
  explicit ImageSettings(const Checkpoint& checkpoint);

  std::optional<size_t> count(const Name& key) const;
  std::optional<bool> flag(const Name& key) const;
  PixelScale pixel_scale(PixelScale usual = {}) const;
  // Throws if a folder gives the key another value than this JSON text.
  void expect(const std::string& folder_key, std::string_view wanted) const;
  // The same for resizing with that filter, rescaling and normalising.
  void expect_usual_steps(Filter filter) const;
  [[noreturn]] void refuse(const Name& key, std::string_view problem) const;

 private:
  Json value(const Name& key) const;

  Settings settings_;
  std::string source_;
  std::shared_ptr<const Json> config_;
};

}  // namespace lathe::vision
