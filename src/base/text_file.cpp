#include "base/text_file.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/placeholder.h"
#include "base/units.h"
#include "base/utf8.h"

namespace lathe {
namespace {

void require_text_size(size_t bytes, std::string_view what) {
  if (bytes <= kMaxTextFileBytes) return;
  fail("{} has {}, and the limit for a text is {}; use a part of it", what, format_bytes(bytes),
       format_bytes(kMaxTextFileBytes));
}

// A lone surrogate comes out as ill-formed UTF-8, and is then refused with its line.
std::string from_utf16(const MappedFile& file) {
  require_text_size(file.size(), file.path().string());
  if (file.size() % 2 != 0) fail("{} ends inside a UTF-16 character", file.path().string());
  const std::span<const std::byte> bytes = file.bytes();
  const size_t high = bytes[0] == std::byte{0xFE} ? 0 : 1;
  const auto unit = [&](size_t at) {
    return std::to_integer<uint32_t>(bytes[at + high]) << 8 |
           std::to_integer<uint32_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 2 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    utf8::append(text, code);
  }
  return text;
}

void require_utf8_line(std::string_view line, size_t number, const MappedFile& file) {
  if (line.size() > kMaxTextFileBytes) {
    require_text_size(line.size(), fmt::format("{}, line {},", file.path().string(), number));
  }
  const size_t at = std::min(utf8::well_formed_prefix(line), line.find('\0'));
  if (at == line.size()) return;
  fail("{}, line {}: byte {} is {}; save the file as UTF-8 text, uncompressed",
       file.path().string(), number, at + 1, line[at] == '\0' ? "zero" : "not UTF-8");
}

// Visits what follows the last line ending too, even if that is nothing.
void split_text_lines(const MappedFile& file,
                      const std::function<void(std::string_view, size_t)>& visit) {
  std::string_view text = file.text();
  if (text.starts_with("version https://git-lfs")) refuse_placeholder(file);
  std::string converted;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    converted = from_utf16(file);
    text = converted;
  }
  for (size_t number = 1;; ++number) {
    // Joining files leaves their marks at the start of a line.
    while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const size_t end =
        std::find_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; }) -
        text.begin();
    require_utf8_line(text.substr(0, end), number, file);
    visit(text.substr(0, end), number);
    if (end == text.size()) return;
    text.remove_prefix(end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
  }
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  require_text_size(file.size(), path.string());
  std::string text;
  text.reserve(file.size());
  split_text_lines(file, [&](std::string_view line, size_t number) {
    if (number > 1) text += '\n';
    text += line;
  });
  return text;
}

void for_each_line(const std::filesystem::path& path,
                   const std::function<void(std::string_view line, size_t number)>& visit) {
  split_text_lines(MappedFile(path), [&](std::string_view line, size_t number) {
    if (line.find_first_not_of(" \t") != std::string_view::npos) visit(line, number);
  });
}

}  // namespace lathe
