#include "base/text_file.h"

#include <iconv.h>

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

std::string from_utf16(std::string_view bytes, std::string_view source) {
  require_text_size(bytes.size(), source);
  if (bytes.size() % 2 != 0) fail("{} ends inside a UTF-16 character", source);
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    fail_system("cannot decode {} as UTF-16", source);
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  if (unread == 0) return text;
  fail("{}, line {}: a character is not UTF-16; save the file as UTF-8 text", source,
       std::ranges::count(text, '\n') + 1);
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
  if (file.text().starts_with("version https://git-lfs")) refuse_placeholder(file);
  const DecodedText decoded(file.text(), file.path().string());
  std::string_view text = decoded.view();
  for (size_t number = 1;; ++number) {
    // Joining files leaves their marks at the start of a line.
    while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const size_t end =
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    require_utf8_line(text.substr(0, end), number, file);
    visit(text.substr(0, end), number);
    if (end == text.size()) return;
    text.remove_prefix(end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
  }
}

}  // namespace

DecodedText::DecodedText(std::string_view bytes, std::string_view source)
    : view_(utf8::without_byte_order_mark(bytes)) {
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return;
  converted_ = from_utf16(bytes, source);
  view_ = converted_;
}

std::string read_text_file(const std::filesystem::path& path) {
  return read_text_file(MappedFile(path));
}

std::string read_text_file(const MappedFile& file) {
  require_text_size(file.size(), file.path().string());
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
  for_each_line(MappedFile(path), visit);
}

void for_each_line(const MappedFile& file,
                   const std::function<void(std::string_view line, size_t number)>& visit) {
  split_text_lines(file, [&](std::string_view line, size_t number) {
    if (line.find_first_not_of(" \t") != std::string_view::npos) visit(line, number);
  });
}

}  // namespace lathe
