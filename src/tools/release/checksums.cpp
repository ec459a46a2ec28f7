#include "tools/release/checksums.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/strings.h"

namespace lathe::release {
namespace {

constexpr size_t kHexDigits = 64;
// In a line that begins with a backslash, a backslash and a letter stand for each of these.
constexpr std::string_view kEscapedBytes = "\\\n\r";
constexpr std::string_view kEscapeLetters = "\\nr";

std::optional<std::string> unescape_name(std::string_view text) {
  std::string name;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\\') {
      name += text[at];
      continue;
    }
    const size_t index = ++at < text.size() ? kEscapeLetters.find(text[at]) : std::string::npos;
    if (index == std::string::npos) return std::nullopt;
    name += kEscapedBytes[index];
  }
  return name;
}

std::optional<Checksum> split_checksum_line(std::string_view line) {
  constexpr std::string_view kTag = "SHA256 (";
  constexpr std::string_view kTagEnd = ") = ";
  if (const size_t end = line.rfind(kTagEnd); line.starts_with(kTag) && end != std::string::npos) {
    line = without_trailing(line, " \t");
    return Checksum{ascii::lower_case(line.substr(std::min(end + kTagEnd.size(), line.size()))),
                    std::string(line.substr(kTag.size(), end - kTag.size()))};
  }
  const size_t gap = line.find_first_of(" \t");
  if (gap == std::string::npos) return std::nullopt;
  std::string_view name = line.substr(gap + 1);
  if (name.starts_with(' ') || name.starts_with('*')) name.remove_prefix(1);
  return Checksum{ascii::lower_case(line.substr(0, gap)), std::string(name)};
}

}  // namespace

std::string checksum_line(const Checksum& checksum) {
  // To sha256sum, a bare "-" is standard input.
  if (checksum.name == "-") return checksum.sha256 + "  ./-\n";
  std::string name;
  for (const char byte : checksum.name) {
    const size_t index = kEscapedBytes.find(byte);
    if (index != std::string::npos) name += '\\';
    name += index == std::string::npos ? byte : kEscapeLetters[index];
  }
  return fmt::format("{}{}  {}\n", name == checksum.name ? "" : "\\", checksum.sha256, name);
}

std::optional<Checksum> parse_checksum_line(std::string_view line) {
  line = without_leading(line, " \t");
  const bool escaped = line.starts_with('\\');
  std::optional<Checksum> checksum = split_checksum_line(line.substr(escaped ? 1 : 0));
  if (!checksum || checksum->sha256.size() != kHexDigits ||
      checksum->sha256.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return std::nullopt;
  }
  if (escaped) checksum->name = unescape_name(checksum->name).value_or("");
  if (checksum->name.starts_with("./")) checksum->name.erase(0, 2);
  return checksum->name.empty() ? std::nullopt : checksum;
}

}  // namespace lathe::release
