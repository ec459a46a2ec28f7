#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "release/release.h"

namespace lathe::release {

// Reads the file once, and shows each piece to `visit`.
Fingerprint fingerprint(const std::filesystem::path& path,
                        const std::function<void(std::string_view piece)>& visit);

struct Checksum {
  std::string sha256;  // in lower case
  std::string name;
};

// One line of SHA256SUMS, with its line ending.
std::string checksum_line(const Checksum& checksum);

// Reads what `sha256sum` writes, with `--binary` and `--tag` too. Nothing if it is malformed.
std::optional<Checksum> parse_checksum_line(std::string_view line);

}  // namespace lathe::release
