#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace lathe {

// How long an idle model stays loaded.
using KeepAlive = std::chrono::milliseconds;

constexpr KeepAlive kUsualKeepAlive = std::chrono::minutes(5);
constexpr KeepAlive kForEver{-1};

constexpr std::string_view kKeepAliveForms = "seconds, a duration such as 5m or 1h30m, or -1";

// As Ollama writes it: seconds, or numbers that each have a unit. A negative time is for ever.
std::optional<KeepAlive> read_keep_alive(std::string_view text);

}  // namespace lathe
