#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "release/release.h"

// Reads folders that came from elsewhere, without leaving them.
namespace lathe::release {

// For ASCII letters only.
std::string lower_case(std::string_view text);

// Why the folder's entry at `path` must not be read; empty for a regular file, and for a link to
// one inside the folder or among the blobs of the cache that the folder is in.
std::string entry_problem(const std::filesystem::path& folder, const std::filesystem::path& path);

// The names of all but the subfolders, each with its `entry_problem`. Links are not entered.
using Listing = std::map<std::string, std::string>;
Listing list_folder(const std::filesystem::path& folder,
                    const std::function<bool(const std::string& name)>& skip);

}  // namespace lathe::release
