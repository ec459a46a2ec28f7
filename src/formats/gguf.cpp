#include "formats/gguf.h"

#include <bit>

#include "base/error.h"

namespace lathe::gguf {

size_t alignment(const Metadata& metadata) {
  constexpr int64_t kDefault = 32;
  const int64_t value = metadata.integer("general.alignment").value_or(kDefault);
  if (value <= 0 || value > UINT32_MAX || !std::has_single_bit(static_cast<uint32_t>(value))) {
    fail("{}: general.alignment is {}, but must be a power of two below 2^32", metadata.source(),
         value);
  }
  return value;
}

}  // namespace lathe::gguf
