#include "cli/side_flags.h"

#include <CLI/CLI.hpp>
#include <cctype>

#include "base/error.h"
#include "flags/flag_aliases.h"

namespace lathe::cli {

std::vector<std::string> split_words(const std::string& text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (letter == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) fail<UsageError>("a quotation mark is not closed in: {}", text);
  return words;
}

void parse_side_flags(const std::string& flag, const std::string& text,
                      const std::function<void(CLI::App&)>& declare) {
  CLI::App parser;
  parser.set_help_flag();
  declare(parser);
  try {
    parse_with_aliases(parser, split_words(text));
  } catch (const CLI::ParseError& error) {
    fail<UsageError>("{}: {}", flag, error.what());
  }
}

}  // namespace lathe::cli
