#include "formats/model_card.h"

#include <algorithm>

#include "base/text_file.h"

namespace lathe {
namespace {

std::string_view without(std::string_view text, std::string_view edges) {
  text.remove_prefix(std::min(text.find_first_not_of(edges), text.size()));
  return text.substr(0, text.find_last_not_of(edges) + 1);
}

// A scalar, or a list in brackets.
void add_yaml_values(std::string_view text, std::vector<std::string>& values) {
  text = without(text.substr(0, text.find(" #")), " \t");
  const bool is_list = text.starts_with('[');
  while (!text.empty()) {
    const std::string_view item = is_list ? text.substr(0, text.find(',')) : text;
    const std::string_view value = without(item, " \t\"'[]");
    if (!value.empty()) values.emplace_back(value);
    text.remove_prefix(std::min(item.size() + 1, text.size()));
  }
}

}  // namespace

std::vector<std::string> front_matter_values(const std::filesystem::path& card,
                                             std::string_view key) {
  std::vector<std::string> values;
  size_t fences = 0;
  bool under_key = false;
  for_each_line(card, [&](std::string_view line, size_t /*number*/) {
    const std::string_view bare = without(line, " \t");
    if (bare == "---") ++fences;
    if (fences == 0) fences = 2;  // the card begins with something else
    if (fences != 1 || bare.starts_with('#')) return;
    if (line.starts_with(' ') || line.starts_with("- ")) {
      if (under_key) add_yaml_values(bare.substr(bare.starts_with("- ") ? 2 : 0), values);
      return;
    }
    const size_t colon = line.find(':');
    under_key = colon != std::string::npos && without(line.substr(0, colon), " \t\"'") == key;
    if (under_key) add_yaml_values(line.substr(colon + 1), values);
  });
  return values;
}

}  // namespace lathe
