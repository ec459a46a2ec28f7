#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// The names of licences, in the hub's spelling.
namespace lathe::release {

constexpr std::string_view kOtherLicence = "other";

// Whether the hub accepts it as a card's `license`.
bool is_hub_licence(std::string_view id);

// What the hub accepts as `license_name`: "Modified MIT" becomes "modified-mit".
std::string licence_slug(std::string_view text);

// Takes a card's or a GGUF's pair of values. `name` counts where `id` is "other".
void add_declared_id(std::string_view id, std::string_view name, std::set<std::string>& ids);

// The text or the list of texts under a top-level key of a model card's front matter.
std::vector<std::string> front_matter_values(const std::filesystem::path& card,
                                             std::string_view key);

}  // namespace lathe::release
