#pragma once

#include <filesystem>
#include <string_view>

#include "base/os.h"
#include "base/paths.h"

// The files that come with the program or with liblathe.so.
namespace lathe {

// The library sets it before it starts a thread. Null in the program.
inline const std::filesystem::path* library_path = nullptr;

inline std::filesystem::path code_folder() {
  return (library_path != nullptr ? *library_path : os::program_path()).parent_path();
}

// Where a loadable module lies in a build, or else where it is installed.
inline std::filesystem::path module_path(std::string_view name) {
  const std::filesystem::path folder = code_folder();
  return path_exists(folder / name) ? folder / name : folder.parent_path() / "lib/lathe" / name;
}

// Only the wheel and the tarball have these.
inline std::filesystem::path bundled_path(std::string_view name) {
  return code_folder().parent_path() / "share/lathe" / name;
}

}  // namespace lathe
