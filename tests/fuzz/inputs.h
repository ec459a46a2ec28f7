#pragma once

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <utility>

#include "support/support.h"

namespace lathe::fuzz {

// Throws what no target catches.
inline void require(bool holds, std::string_view what) {
  if (!holds) throw std::logic_error(fmt::format("expected that {}", what));
}

// For a step that has no right to refuse.
template <class Action>
auto must_succeed(Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

// Removes and returns the text before `separator`, or all of it.
inline std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

// The same folder every time, emptied.
inline const test::TempFolder& empty_folder() {
  static const test::TempFolder folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    std::filesystem::remove_all(entry);
  }
  return folder;
}

// In the input, a line "--- NAME" starts each file after the first, which takes the first of
// `names`. No other names are written.
inline const test::TempFolder& folder_of(std::string_view input,
                                         std::initializer_list<std::string_view> names) {
  const test::TempFolder& folder = empty_folder();
  for (std::string_view name = *names.begin(); !input.empty(); name = take_until(input, "\n")) {
    const std::string_view contents = take_until(input, "\n--- ");
    const bool known = std::find(names.begin(), names.end(), name) != names.end();
    if (known && !contents.empty()) folder.write(name, contents);
  }
  return folder;
}

}  // namespace lathe::fuzz
