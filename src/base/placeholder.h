#pragma once

#include <optional>
#include <string_view>

#include "base/mapped_file.h"

namespace lathe {

// What a failed download leaves under a file's name: nothing, a web page or a Git LFS pointer.
struct Placeholder {
  std::string_view description;  // completes "the file is ..."
  std::string_view remedy;
};

std::optional<Placeholder> recognize_placeholder(std::string_view contents);

// Throws if the file is a placeholder. Call it once the file has proved not to be what was
// expected: a binary format may begin with any bytes.
void refuse_placeholder(const MappedFile& file);

}  // namespace lathe
