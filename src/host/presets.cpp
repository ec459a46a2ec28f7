#include "host/presets.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/paths.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "formats/hub_paths.h"
#include "hub/short_names.h"

namespace lathe {
namespace {

constexpr size_t kLongestModelName = 200;
constexpr size_t kMostPresets = 1000;
constexpr std::string_view kLongQuote = R"(""")";
constexpr std::string_view kModelKeys = "model m hf hfr hf-repo";
constexpr std::string_view kPathKeys =
    "model m lora lora-scaled mmproj mm model-draft md spec-draft-model chat-template-file";

class PresetsReader {
 public:
  explicit PresetsReader(const std::filesystem::path& path)
      : path_(path), text_(read_text_file(path)), rest_(text_) {}

  PresetsFile read() {
    while (!rest_.empty()) {
      const std::string_view line = trimmed(take_line());
      place_ = fmt::format("line {} of {}", line_number_, path_.string());
      if (line.empty() || line.starts_with(';') || line.starts_with('#')) continue;
      try {
        line.starts_with('[') ? begin_section(line) : add_entry(line);
      } catch (const Error& error) {
        fail<UsageError>("{}: {}", place_, error.what());
      }
    }
    return std::move(file_);
  }

 private:
  std::string_view take_line() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++line_number_;
    return line;
  }

  void begin_section(std::string_view line) {
    if (!line.ends_with(']')) fail("a section's name ends with ]");
    const std::string name(trimmed(line.substr(1, line.size() - 2)));
    if (name == "*") {
      section_ = &file_.common;
      section_->origin = place_;
      return;
    }
    check_model_name(name);
    if (file_.presets.size() == kMostPresets) fail("there are over {} sections", kMostPresets);
    for (const Preset& earlier : file_.presets) {
      if (hub::plain_name(earlier.name) == hub::plain_name(name)) {
        fail("{} has this name too", earlier.origin);
      }
    }
    section_ = &file_.presets.emplace_back(Preset{name, name, {}, place_});
  }

  void add_entry(std::string_view line) {
    const size_t sign = line.find('=');
    const std::string key(without_leading(trimmed(line.substr(0, sign)), "-"));
    if (sign == std::string_view::npos || key.empty()) fail("expected KEY = VALUE, or [NAME]");
    std::string value = read_value(trimmed(line.substr(sign + 1)));
    if (section_ == nullptr) {
      if (key != "version") fail("put this under a model's [NAME], or under [*] for all models");
      if (value != "1") fail("this release reads only version 1, not '{:.40}'", value);
      return;
    }
    // The server may be started from any folder.
    const std::string path = key == "lora-scaled" ? value.substr(0, value.rfind(':')) : value;
    const std::filesystem::path beside = path_.parent_path() / path;
    if (is_in_list(key, kPathKeys) && !path.empty() && path_exists(beside)) {
      value.replace(0, path.size(), plain_path(beside).string());
    }
    if (!is_in_list(key, kModelKeys)) return section_->flags.push_back({key, value});
    if (section_ == &file_.common) fail("[*] is for all models, so it cannot name one");
    if (value.empty()) fail("{} needs a path or a name", key);
    section_->model = value;
  }

  std::string read_value(std::string_view value) {
    if (value.starts_with(kLongQuote)) return read_long_value(value.data() + kLongQuote.size());
    if (value.starts_with('"') && Json::accept(value)) {
      return parse_json(value, place_).get<std::string>();
    }
    return std::string(value);
  }

  std::string read_long_value(const char* start) {
    std::string_view value = std::string_view(text_).substr(start - text_.data());
    const size_t end = value.find(kLongQuote);
    if (end == std::string_view::npos) fail("{} is not closed", kLongQuote);
    rest_ = value.substr(end + kLongQuote.size());
    value = value.substr(0, end);
    line_number_ += std::ranges::count(value, '\n') - 1;
    if (!trimmed(take_line()).empty()) fail("nothing may follow the closing {}", kLongQuote);
    return std::string(trimmed(value, "\n"));
  }

  const std::filesystem::path path_;
  const std::string text_;
  std::string_view rest_;
  ptrdiff_t line_number_ = 0;
  std::string place_;
  PresetsFile file_;
  Preset* section_ = nullptr;
};

}  // namespace

PresetsFile read_presets(const std::filesystem::path& path) { return PresetsReader(path).read(); }

void check_model_name(const std::string& name) {
  const auto is_plain = [](char c) { return ascii::is_letter_or_digit(c) || contains("-_.:/", c); };
  if (name.empty() || name.size() > kLongestModelName || !std::ranges::all_of(name, is_plain) ||
      !ascii::is_letter_or_digit(name.front())) {
    fail("a name starts with a letter or digit, and has up to {} of those and of - _ . : /",
         kLongestModelName);
  }
}

}  // namespace lathe
