#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lathe {

std::string encode_base64(std::string_view bytes);
// Also takes the alphabet for URLs, line breaks and missing padding. Nothing if it is not base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace lathe
