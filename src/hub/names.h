#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// The syntax of everything that becomes part of a path in the cache.
namespace lathe::hub {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

struct ModelName {
  std::string repo;   // org/repo
  std::string quant;  // empty if none was given

  std::string text() const { return quant.empty() ? repo : repo + ":" + quant; }
};

std::optional<ModelName> try_parse_name(std::string_view text);
// Throws `UsageError`.
ModelName parse_name(std::string_view text);

// Whether a repository's file of this name stays inside the folder that it is joined to.
bool is_safe_path(std::string_view path);
bool is_hex_digest(std::string_view text, size_t digits);

}  // namespace lathe::hub
