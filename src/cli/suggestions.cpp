#include "cli/suggestions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <string_view>
#include <vector>

#include "base/strings.h"
#include "cli/help.h"
#include "flags/flag_aliases.h"
#include "host/model_paths.h"

namespace lathe::cli {
namespace {

// Where the finished words leave the next one.
struct Cursor {
  const CLI::App* command;
  const CLI::Option* flag = nullptr;  // the latest
  int values_due = 0;                 // to that flag
  size_t positionals = 0;
  bool is_past_flags = false;

  void pass(const std::string& word) {
    if (values_due > 0) {
      --values_due;
    } else if (word == "--") {
      is_past_flags = true;
      flag = nullptr;
    } else if (!is_past_flags && word.starts_with('-')) {
      pass_flag(word);
    } else if (const CLI::App* named = find_command(*command, word)) {
      command = named;
    } else if (!flag_takes_more()) {
      ++positionals;
    }
  }

  void pass_flag(const std::string& word) {
    const size_t sign = word.find('=');
    flag = find_flag_or_alias(*command, word.substr(0, sign));
    if (flag == nullptr) return;
    values_due = flag->get_items_expected_min() - (sign == std::string::npos ? 0 : 1);
    if (flag->check_lname("model")) ++positionals;  // it stands for the first
  }

  bool flag_takes_more() const {
    return flag != nullptr && flag->get_allow_extra_args() &&
           flag->get_items_expected_max() > flag->get_items_expected_min();
  }

  const CLI::Option* next_value_taker() const {
    if (values_due > 0 || flag_takes_more()) return flag;
    const auto all =
        command->get_options([](const CLI::Option* option) { return option->get_positional(); });
    if (positionals < all.size()) return all[positionals];
    return !all.empty() && all.back()->get_items_expected_max() > 1 ? all.back() : nullptr;
  }
};

struct Suggestions {
  std::vector<std::pair<std::string, std::string>> words;  // each with its description
  std::string_view from_disk = "nothing";
};

Suggestions suggest_values(const CLI::Option& option, const std::string& prefix) {
  constexpr std::array<std::string_view, 6> kFileValues{"FILE",     "PATH",        "MODEL",
                                                        "OUT.gguf", "[FILE=]PATH", "[FILE=]SOURCE"};
  const std::string name = value_name(option);
  Suggestions found;
  try {
    if (name == "MODEL") {
      for (const hub::CachedModel& model : cached_models())
        found.words.emplace_back(prefix + model.name, "cached");
    }
  } catch (const std::exception&) {
    // The middle of a command line is no place for an error, which `lathe list` will show.
  }
  for (const std::string& choice : value_choices(option))
    found.words.emplace_back(prefix + choice, "");
  if (is_among(name, kFileValues)) found.from_disk = "files";
  if (name == "FOLDER") found.from_disk = "folders";
  return found;
}

Suggestions suggest_flags(const CLI::App& command) {
  Suggestions found;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      found.words.emplace_back("--" + name, option->get_description());
    }
    for (const std::string& name : option->get_snames()) {
      found.words.emplace_back("-" + name, option->get_description());
    }
  }
  return found;
}

Suggestions suggest(const Cursor& cursor, const std::string& typed) {
  const CLI::App& command = *cursor.command;
  if (cursor.values_due <= 0 && !cursor.is_past_flags && typed.starts_with('-')) {
    const size_t sign = typed.find('=');
    if (sign == std::string::npos) return suggest_flags(command);
    const CLI::Option* flag = find_flag_or_alias(command, typed.substr(0, sign));
    return flag == nullptr ? Suggestions() : suggest_values(*flag, typed.substr(0, sign + 1));
  }
  if (const CLI::Option* option = cursor.next_value_taker()) return suggest_values(*option, "");
  Suggestions found;
  for (const CLI::App* each : command.get_subcommands({})) {
    found.words.emplace_back(each->get_name(), each->get_description());
  }
  return found;
}

}  // namespace

void print_suggestions(const CLI::App& app, std::span<const std::string> words) {
  const std::string typed = words.empty() ? "" : words.back();
  Cursor cursor{&app};
  for (size_t i = 0; i + 1 < words.size(); ++i) cursor.pass(words[i]);
  const Suggestions found = suggest(cursor, typed);
  fmt::print("{}\n", found.from_disk);
  for (const auto& [word, description] : found.words) {
    // A converted copy is named after a path, which may hold anything.
    const bool fits_a_line = std::ranges::none_of(word, [](unsigned char c) { return c < ' '; });
    if (fits_a_line && word.starts_with(typed)) fmt::print("{}\t{}\n", word, description);
  }
}

}  // namespace lathe::cli
