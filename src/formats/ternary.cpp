#include "formats/ternary.h"

#include "base/error.h"

namespace lathe {
namespace {

void require_whole_groups(size_t trits, size_t bytes) {
  if (trits % kTritGroup != 0 || bytes != trits / 4) {
    fail("{} bytes do not hold {} trits in groups of {}", bytes, trits, kTritGroup);
  }
}

}  // namespace

void pack_trits(std::span<const int8_t> trits, std::span<std::byte> groups) {
  require_whole_groups(trits.size(), groups.size());
  for (size_t first = 0; first < trits.size(); first += kTritGroup) {
    const int8_t* __restrict from = &trits[first];
    std::byte* __restrict to = &groups[first / 4];
    for (size_t i = 0; i < kTritGroupBytes; ++i) {
      // 0x55 adds one to each of the four fields.
      to[i] = static_cast<std::byte>(from[i] + 4 * from[16 + i] + 16 * from[32 + i] +
                                     64 * from[48 + i] + 0x55);
    }
  }
}

void unpack_trits(std::span<const std::byte> groups, std::span<int8_t> trits) {
  require_whole_groups(trits.size(), groups.size());
  for (size_t run = 0; run < trits.size() / kTritGroupBytes; ++run) {
    const std::byte* __restrict from = &groups[run / 4 * kTritGroupBytes];
    int8_t* __restrict to = &trits[run * kTritGroupBytes];
    for (size_t i = 0; i < kTritGroupBytes; ++i) {
      to[i] = static_cast<int8_t>((std::to_integer<int>(from[i]) >> (run % 4 * 2) & 3) - 1);
    }
  }
}

}  // namespace lathe
