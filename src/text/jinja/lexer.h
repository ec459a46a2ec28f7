#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace lathe::jinja {

struct Lexeme {
  enum class Kind {
    kData,  // text outside tags, with white space control applied
    kBeginPrint,
    kEndPrint,
    kBeginBlock,
    kEndBlock,
    kName,
    kString,  // with its escapes resolved
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Kind kind;
  std::string text;
  size_t line;
};

// Splits as Jinja does with `trim_blocks` and `lstrip_blocks`. The last lexeme is `kEnd`. `line`
// follows the work, so that it says where an error was thrown.
std::vector<Lexeme> split_source(std::string_view source, size_t& line);

}  // namespace lathe::jinja
