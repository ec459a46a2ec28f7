#pragma once

#include <cstddef>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace lathe {

// Keeps the order of keys, which templates and schemas depend on. A look-up is linear in the
// number of keys. Sources that use the value include <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

constexpr size_t kMaxJsonDepth = 128;

// Parses in linear time. Skips a byte order mark and reads a lone surrogate as U+FFFD. Errors
// begin with `source`: a file's name, or "the request body".
Json parse_json(std::string_view text, std::string_view source);
Json read_json_file(const std::filesystem::path& path);

// The bytes of its strings and keys, and this much for each value.
constexpr size_t kJsonValueSize = 16;
size_t json_size(const Json& value);

// Ill-formed UTF-8 becomes U+FFFD. A negative `indent` gives one line.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace lathe
