#pragma once

#include <filesystem>
#include <string_view>

#include "base/os.h"
#include "base/paths.h"

namespace lathe {

// Where a loadable module lies beside a program that was built, or else where it is installed.
inline std::filesystem::path module_path(std::string_view name) {
  const std::filesystem::path folder = os::program_path().parent_path();
  return path_exists(folder / name) ? folder / name : folder.parent_path() / "lib/lathe" / name;
}

}  // namespace lathe
