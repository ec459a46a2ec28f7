#pragma once

#include "fuzz/inputs.h"
#include "text/grammar/replies.h"

namespace lathe::fuzz {

// A text of the pattern that follows `start` as far as it may, and goes on at random. Nothing if it
// grows long or meets the limit on alternatives. The vocabulary has every byte, so no other failure
// is allowed.
inline std::optional<std::string> improvise(const Pattern& pattern, std::string_view seed,
                                            std::string_view start = {}) {
  std::mt19937 random(std::hash<std::string_view>()(seed));
  grammar::Writer writer(pattern);
  try {
    size_t taken = 0;
    while (taken < start.size() && writer.try_byte(start[taken])) ++taken;
    const std::optional<std::string> rest = writer.improvise(random, 60);
    return rest ? std::optional(std::string(start.substr(0, taken)) + *rest) : std::nullopt;
  } catch (const Error& error) {
    require(std::string_view(error.what()).find("too many alternatives") != std::string_view::npos,
            fmt::format("a reply has no dead end, but: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace lathe::fuzz
