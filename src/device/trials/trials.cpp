#include "device/trials/trials.h"

#include <cmath>

#include "device/cpu/cpu_device.h"
#include "device/trials/rig.h"

namespace lathe {

std::vector<Trial> device_trials() {
  std::vector<Trial> trials;
  add_product_trials(trials);
  add_row_trials(trials);
  add_cache_trials(trials);
  return trials;
}

std::string difference_from_cpu(const Trial& trial, Device& device, Compute& cpu, uint32_t seed) {
  constexpr float kRounding = 1e-4F;  // of the largest value of a result
  const std::unique_ptr<Device> reference = make_cpu_device(cpu);
  Rig expected(*reference, seed);
  Rig got(device, seed);
  trial.run(expected);
  trial.run(got);
  const bool is_exact = trial.is_exact && std::string_view(cpu.kernels.name) != "portable";
  for (size_t index = 0; index < expected.results().size(); ++index) {
    const std::vector<float>& wanted = expected.results()[index];
    const std::vector<float>& found = got.results()[index];
    float limit = 0;
    for (const float value : wanted)
      limit = std::max(limit, is_exact ? 0 : kRounding * std::abs(value));
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (std::abs(found[i] - wanted[i]) <= limit) continue;
      return fmt::format("value {} of result {} is {} instead of {}", i, index, found[i],
                         wanted[i]);
    }
  }
  return {};
}

}  // namespace lathe
