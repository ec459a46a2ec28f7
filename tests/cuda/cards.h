#pragma once

#include <cstdlib>

#include "device/cuda/cards.h"

namespace lathe::test {

// Three emulated ones, unless the environment names another module.
inline size_t count_test_cards() {
  setenv("LATHE_DEVICE_MODULE", LATHE_EMULATED_MODULE, /*overwrite=*/0);
  setenv("LATHE_EMULATED_GPUS", "3", /*overwrite=*/0);
  return cuda::count_cards();
}

}  // namespace lathe::test
