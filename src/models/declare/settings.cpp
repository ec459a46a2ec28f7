#include "models/declare/settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lathe {
namespace {

const Json* find_nested(const Json& object, std::string_view path) {
  if (!object.is_object()) return nullptr;
  const size_t dot = path.find('.');
  const auto member = object.find(std::string(path.substr(0, dot)));
  if (member == object.end()) return nullptr;
  return dot == std::string_view::npos ? &*member : find_nested(*member, path.substr(dot + 1));
}

constexpr std::string_view kMissing =
    "is missing; fetch or convert the model again, or give it with --override-kv";

}  // namespace

Settings::Settings(const Checkpoint& checkpoint, std::string_view folder_defaults)
    : checkpoint_(checkpoint) {
  if (folder_defaults.empty()) return;
  defaults_ = std::make_shared<const Json>(parse_json(folder_defaults, "the family's defaults"));
}

std::string Settings::full_key(const Name& key) const {
  return from_gguf() ? checkpoint_.architecture() + "." + key.gguf : key.folder;
}

bool Settings::mentions(const Name& key) const {
  return from_gguf() ? checkpoint_.metadata().find(full_key(key)) != nullptr
                     : find_nested(checkpoint_.config(), key.folder) != nullptr;
}

Json Settings::value(const Name& key) const {
  if (key.in(checkpoint_.container()).empty()) return nullptr;
  if (from_gguf()) {
    const MetadataValue* stored = checkpoint_.metadata().find(full_key(key));
    return stored == nullptr ? Json() : to_json(*stored);
  }
  const Json* found = find_nested(checkpoint_.config(), key.folder);
  if (defaults_ && (found == nullptr || found->is_null())) {
    found = find_nested(*defaults_, key.folder);
  }
  return found == nullptr ? Json() : *found;
}

Name Settings::first_stated(const Name& key, const Name& other) const {
  return value(key).is_null() && !value(other).is_null() ? other : key;
}

void Settings::refuse(const Name& key, std::string_view problem) const {
  const auto file = from_gguf() ? checkpoint_.path() : checkpoint_.path() / "config.json";
  fail("{}: {} {}", file.string(), full_key(key), problem);
}

std::optional<size_t> Settings::count(const Name& key, size_t least) const {
  const Json found = value(key);
  if (found.is_null()) return std::nullopt;
  const double number = found.is_number() ? found.get<double>() : -1;
  if (!(number >= least && number <= kMaxCount && number == std::floor(number))) {
    refuse(key, fmt::format("must be a whole number from {} to {}, not {:.40}", least, kMaxCount,
                            dump_json(found)));
  }
  return static_cast<size_t>(number);
}

std::optional<double> Settings::positive(const Name& key) const {
  const Json found = value(key);
  if (found.is_null()) return std::nullopt;
  const double number = found.is_number() ? found.get<double>() : -1;
  if (!(number > 1e-30 && number < 1e30)) {
    refuse(key, fmt::format("must be a positive number, not {:.40}", dump_json(found)));
  }
  return number;
}

std::optional<double> Settings::positive_unless_zero(const Name& key) const {
  return value(key) == 0 ? std::nullopt : positive(key);
}

std::optional<bool> Settings::flag(const Name& key) const {
  const Json found = value(key);
  if (found.is_null()) return std::nullopt;
  if (!found.is_boolean()) refuse(key, "must be true or false");
  return found.get<bool>();
}

std::optional<std::string> Settings::text(const Name& key) const {
  const Json found = value(key);
  if (found.is_null()) return std::nullopt;
  if (!found.is_string()) refuse(key, "must be a string");
  return found.get<std::string>();
}

std::vector<std::string> Settings::texts(const Name& key) const {
  const Json found = value(key);
  if (found.is_null()) return {};
  const auto is_text = [](const Json& item) { return item.is_string(); };
  if (!found.is_array() || !std::all_of(found.begin(), found.end(), is_text)) {
    refuse(key, "must be a list of strings");
  }
  return found.get<std::vector<std::string>>();
}

size_t Settings::required_count(const Name& key, size_t most) const {
  const std::optional<size_t> found = count(key);
  if (!found) refuse(key, kMissing);
  if (*found > most) refuse(key, fmt::format("may be {} at most", most));
  return *found;
}

size_t Settings::count_in_layer(const Name& key, size_t layer) const {
  const Json list = value(key);
  if (!from_gguf() || !list.is_array()) return required_count(key);
  const Json count = layer < list.size() ? list[layer] : Json();
  if (!count.is_number_integer() || count < 1 || count > kMaxCount)
    refuse(key, "must have a positive count for each layer");
  return count.get<size_t>();
}

size_t Settings::count_within(const Name& key, size_t least, size_t most) const {
  const size_t found = required_count(key);
  if (found < least || found > most)
    refuse(key, fmt::format("must be from {} to {}, not {}", least, most, found));
  return found;
}

double Settings::required_positive(const Name& key) const {
  const std::optional<double> found = positive(key);
  if (!found) refuse(key, kMissing);
  return *found;
}

}  // namespace lathe
