#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

// A flag for each kind of value, which refuses a bad one as it is parsed.
namespace lathe {

constexpr int64_t kMostPositions = std::numeric_limits<int32_t>::max();

// Decimal and nothing else: CLI11 would read 010 as octal, and wrap -1 around.
template <class Number>
std::optional<Number> read_number(std::string_view text) {
  if constexpr (std::is_floating_point_v<Number>) {
    return read_real(text);
  } else {
    return read_decimal<Number>(text.substr(text.starts_with('+') ? 1 : 0));
  }
}

// `flag` may be a list such as "-c,--ctx-size", of which the error names the last.
[[noreturn]] void refuse_value(std::string_view flag, std::string_view expected,
                               std::string_view text);

template <class Number>
Number number_in_range(const std::string& flag, const std::string& text, Number low, Number high) {
  const std::optional<Number> value = read_number<Number>(text);
  if (value && *value >= low && *value <= high) return *value;
  refuse_value(flag,
               fmt::format("a {}number from {} to {}", std::is_integral_v<Number> ? "whole " : "",
                           low, high),
               text);
}

// While it lives, --help lists each flag that is added under this heading.
class FlagGroup {
 public:
  FlagGroup(CLI::App& command, const std::string& heading)
      : defaults_(*command.option_defaults()), before_(defaults_) {
    defaults_.group(heading);
  }
  ~FlagGroup() { defaults_ = std::move(before_); }

 private:
  CLI::OptionDefaults& defaults_;
  CLI::OptionDefaults before_;
};

// `type` is what --help calls the value.
CLI::Option* add_value_flag(CLI::App& command, const std::string& flag, const char* type,
                            const std::function<void(const std::string&)>& store,
                            const std::string& help);
// A decimal number in a range. A negative value, where `low` allows one, is stored as 0.
CLI::Option* add_count_flag(CLI::App& command, const std::string& flag, size_t& value, int64_t low,
                            int64_t high, const std::string& help);
CLI::Option* add_real_flag(CLI::App& command, const std::string& flag, float& value, float low,
                           float high, const std::string& help);
// "500M" or "4.5GB", in the decimal units that hubs and disks count in.
CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, size_t least,
                           const std::function<void(size_t bytes)>& store, const std::string& help);
CLI::Option* add_token_limit_flag(CLI::App& command, const std::string& flag,
                                  std::optional<size_t>& tokens, const std::string& help);

// An empty value, as from a script's unset variable, must not pass for a flag that was left out.
CLI::Option* refuse_empty(CLI::Option* option);
CLI::Option* add_path_flag(CLI::App& command, const std::string& flag, std::filesystem::path& path,
                           const std::string& help);

// For a flag that may be repeated, and whose texts may hold \n, \r, \t, \', \" and \\, as those of
// llama.cpp do. Empty texts are dropped.
CLI::Option* add_escaped_texts_flag(CLI::App& command, const std::string& flag,
                                    const std::function<void(std::vector<std::string>)>& store,
                                    const std::string& help);
// What stands between commas, without the spaces around it. Empty names are dropped.
std::vector<std::string> listed_names(std::string_view text);

// For one text or a list of them, none of which may be empty.
template <class Value>
CLI::Option* add_text_flag(CLI::App& command, const std::string& flag, Value& value,
                           const char* type, const std::string& help) {
  return refuse_empty(command.add_option(flag, value, help)->type_name(type));
}

template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

// The first choice is shown as the default.
template <class Value>
CLI::Option* add_choice_flag(CLI::App& command, const std::string& flag, Value& value,
                             const Choices<Value>& choices, const std::string& help) {
  const auto store = [&value, choices](const std::string& text) {
    for (const auto& [name, choice] : choices) value = name == text ? choice : value;
  };
  return command.add_option_function<std::string>(flag, store, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case))
      ->default_str(choices.front().first);
}

}  // namespace lathe
