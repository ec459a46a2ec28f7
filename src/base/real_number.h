#pragma once

#include <optional>
#include <string_view>

namespace lathe {

// The whole text as a decimal number with an optional sign and exponent, or as inf or nan. One that
// is too large or small becomes an infinity or zero. Apple's std::from_chars reads integers only.
std::optional<double> read_real(std::string_view text);

}  // namespace lathe
