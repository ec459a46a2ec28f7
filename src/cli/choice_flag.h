#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <utility>
#include <vector>

namespace lathe::cli {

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

}  // namespace lathe::cli
