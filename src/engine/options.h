#pragma once

#include <cstddef>
#include <string>

namespace lathe {

struct EngineOptions {
  size_t threads = 0;       // 0: the cores that this process may really use
  size_t context_size = 0;  // shared by all requests; 0: the trained length, as memory allows
  size_t batch_size = 512;  // rows in one pass
  size_t parallel = 8;      // requests that run at once; the rest wait their turn
  std::string isa;          // empty: the best that this CPU has
};

}  // namespace lathe
