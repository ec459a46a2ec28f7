#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

// Logs go to standard error unless they are diverted, a line at a time, from any thread.
namespace lathe::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// Drops messages below `lowest`, which starts as `kInfo`.
void set_level(Level lowest);
// Starts each line with the time, as a server's log should.
void show_timestamps();
// Hands every message to `sink` from now on, whatever its level.
using Sink = void(Level level, std::string_view message);
void divert(Sink* sink);
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kDebug, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kInfo, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kWarning, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::kError, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace lathe::log
