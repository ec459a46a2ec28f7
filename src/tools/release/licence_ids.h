#pragma once

#include <set>
#include <string>
#include <string_view>

// The names of licences, in the hub's spelling.
namespace lathe::release {

constexpr std::string_view kOtherLicence = "other";

// Whether the hub accepts it as a card's `license`.
bool is_hub_licence(std::string_view id);

// Takes a card's or a GGUF's pair of values. `name` counts where `id` is "other".
void add_declared_id(std::string_view id, std::string_view name, std::set<std::string>& ids);

}  // namespace lathe::release
