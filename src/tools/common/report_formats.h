#pragma once

#include <string>
#include <string_view>

// What the commands that write reports and `pack`, which reads and rewrites them, must agree on.
namespace lathe {

constexpr std::string_view kGateFormat = "lathe-gate-report";
constexpr int kGateVersion = 2;
constexpr std::string_view kVisionFormat = "lathe-vision-eval";
constexpr int kVisionVersion = 1;
constexpr std::string_view kPerplexityFormat = "lathe-perplexity";

// As a report's page writes text.
inline std::string with_html_references(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? "&#" + std::to_string(letter) + ';' : std::string(1, letter);
  }
  return escaped;
}

}  // namespace lathe
