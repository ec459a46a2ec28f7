#include "base/shell.h"

#include <fmt/format.h>

#include "base/utf8.h"

namespace lathe {

std::string quote_word(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos)
    return std::string(word);
  const bool is_visible =
      utf8::printable(word) == word && word.find_first_of("\n\t") == std::string::npos;
  std::string quoted = is_visible ? "'" : "$'";
  for (const char c : word) {
    if (is_visible && c == '\'') {
      quoted += "'\\''";
    } else if (is_visible || (c >= ' ' && c <= '~' && c != '\'' && c != '\\')) {
      quoted += c;
    } else {
      quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    }
  }
  return quoted + '\'';
}

std::string quote_words(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + quote_word(word);
  return line;
}

}  // namespace lathe
