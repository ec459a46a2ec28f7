#pragma once

#include <string_view>

namespace lathe {

// A file of assets/, or the chat page's theme.css, as it is built into the program.
std::string_view evaluation_asset(std::string_view name);

}  // namespace lathe
