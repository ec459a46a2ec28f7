#pragma once

#include <cstdint>

namespace lathe {

// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace lathe
