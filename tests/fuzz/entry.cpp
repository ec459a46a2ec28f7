// Gives libFuzzer the target that LATHE_FUZZ_TARGET names.
#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "base/log.h"
#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lathe::log::set_level(lathe::log::Level::kError);
  try {
    lathe::fuzz::LATHE_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  } catch (const lathe::Error&) {
    // A refusal is a right answer.
  }
  return 0;
}
