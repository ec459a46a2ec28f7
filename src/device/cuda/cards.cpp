#include "device/cuda/cards.h"

#include <dlfcn.h>

#include <cstdlib>
#include <set>

#include "base/modules.h"
#include "device/cuda/cuda_device.h"
#include "device/trials/trials.h"

namespace lathe::cuda {
namespace {

Driver* load_driver() {
  const char* named = std::getenv("LATHE_DEVICE_MODULE");
  const bool is_named = named != nullptr && *named != 0;
  const std::string path =
      is_named ? std::filesystem::absolute(named) : module_path("lathe-cuda.so");
  if (!path_exists(path)) {
    fail("there is no CUDA module at {}; {}", path,
         is_named ? "correct or unset LATHE_DEVICE_MODULE"
                  : "install CUDA's nvcc and build lathe again");
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("the CUDA module does not load ({}); install it again", dlerror());
  const auto open = reinterpret_cast<OpenDriver>(dlsym(library, kOpenDriver));
  if (open == nullptr) fail("{} is not this version's CUDA module; install the one that is", path);
  return open();
}

// The module stays loaded, since the CUDA runtime cannot be started twice.
Driver& driver() {
  static Driver* const loaded = load_driver();
  return *loaded;
}

template <class Call>
auto ask_driver(const Call& call) {
  Driver& own = driver();
  try {
    return call(own);
  } catch (const std::runtime_error& error) {
    fail("{}", error.what());
  }
}

}  // namespace

size_t count_cards() {
  const size_t count = ask_driver([](Driver& own) { return own.cards(); });
  if (count == 0) fail("the driver finds no card; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  return count;
}

CardInfo describe_card(size_t index) {
  return ask_driver([index](Driver& own) { return own.describe(index); });
}

std::unique_ptr<Device> open_card(const CardInfo& card, Compute& host, size_t piece_bytes) {
  static std::mutex mutex;
  static std::set<size_t> tried;
  const std::lock_guard lock(mutex);
  if (!tried.contains(card.index)) {
    const std::unique_ptr<Device> device = make_cuda_device(driver(), card, host, piece_bytes);
    for (const Trial& trial : device_trials()) {
      const std::string difference = difference_from_cpu(trial, *device, host);
      if (difference.empty()) continue;
      fail(
          "{} ({}) and the CPU differ in {}: {}; leave the card out with --device, and report this",
          card.name(), card.model, trial.name, difference);
    }
    tried.insert(card.index);
  }
  return make_cuda_device(driver(), card, host, piece_bytes);
}

}  // namespace lathe::cuda
