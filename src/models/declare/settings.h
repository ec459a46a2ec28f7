#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"
#include "models/declare/manifest.h"

namespace lathe {

// Reads hyperparameters from either container, checking kinds and ranges. A GGUF key is given
// without its architecture, and a dot in a folder's key steps into an object. An empty key, an
// absent one and null all give nothing.
class Settings {
 public:
  static constexpr size_t kMaxCount = size_t{1} << 30;

  // `folder_defaults` is a JSON object, whose members stand in for what config.json does not state.
  explicit Settings(const Checkpoint& checkpoint, std::string_view folder_defaults = {});

  bool from_gguf() const { return checkpoint_.container() == Container::kGguf; }
  // Whether the key is there, even if it is null.
  bool mentions(const Name& key) const;
  // For a setting with two spellings: the second if only that has a value.
  Name first_stated(const Name& key, const Name& other) const;

  std::optional<size_t> count(const Name& key, size_t least = 1) const;
  std::optional<double> positive(const Name& key) const;
  // For a setting that 0 turns off.
  std::optional<double> positive_unless_zero(const Name& key) const;
  std::optional<bool> flag(const Name& key) const;
  std::optional<std::string> text(const Name& key) const;
  std::vector<std::string> texts(const Name& key) const;
  // As it is stored, for a setting with a form of its own.
  Json value(const Name& key) const;

  size_t required_count(const Name& key, size_t most = kMaxCount) const;
  // A GGUF may list a count for each layer.
  size_t count_in_layer(const Name& key, size_t layer) const;
  size_t count_within(const Name& key, size_t least, size_t most) const;
  double required_positive(const Name& key) const;

  // Throws "FILE: KEY problem".
  [[noreturn]] void refuse(const Name& key, std::string_view problem) const;

 private:
  std::string full_key(const Name& key) const;

  const Checkpoint& checkpoint_;
  std::shared_ptr<const Json> defaults_;  // null for none
};

}  // namespace lathe
