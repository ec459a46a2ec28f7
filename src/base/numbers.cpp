#include "base/numbers.h"

#include <cstdlib>
#include <string>

namespace lathe {

// The program and the library's threads keep the C locale for numbers, so the decimal mark is a
// point.
std::optional<double> read_real(std::string_view text) {
  // strtod would also take leading blanks, hexadecimal and "nan(...)".
  if (text.empty() || text.find_first_of(" \t\n\v\f\rxX(") != std::string_view::npos) {
    return std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  const double number = std::strtod(terminated.c_str(), &end);
  return end == terminated.c_str() + terminated.size() ? std::optional(number) : std::nullopt;
}

}  // namespace lathe
