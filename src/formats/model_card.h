#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lathe {

// The text or the list of texts under a top-level key of a model card's front matter.
std::vector<std::string> front_matter_values(const std::filesystem::path& card,
                                             std::string_view key);

}  // namespace lathe
