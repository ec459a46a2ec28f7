#pragma once

#include <string_view>

namespace lathe {

// A file that the build copies into the program; see cmake/EmbedFolder.cmake.
struct EmbeddedFile {
  std::string_view path;
  std::string_view bytes;
};

}  // namespace lathe
