#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lathe {

// "did you mean X? " for the known word that is a slip or two away, or that `typed` begins.
// Empty if there is none.
std::string did_you_mean(std::string_view typed, std::span<const std::string> known);

}  // namespace lathe
