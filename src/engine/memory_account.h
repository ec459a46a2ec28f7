#pragma once

#include <cstddef>

namespace lathe {

// One engine's part of a budget that several share. Only the engine's thread calls it.
class MemoryAccount {
 public:
  virtual ~MemoryAccount() = default;

  // The KV cache holds `held` bytes of RAM. Returns how many of `wanted` more it may take.
  virtual size_t claim(size_t held, size_t wanted) = 0;
  // The cache has nothing unused left to evict. Returns whether another model is being unloaded for
  // it, which needs the CPU's turn: the engine must give that up, and then try again.
  virtual bool makes_room() = 0;
};

}  // namespace lathe
