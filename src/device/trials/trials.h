#pragma once

#include <functional>
#include <string>
#include <vector>

#include "device/cpu/compute.h"
#include "device/device.h"

// Small uses of each operation on seeded random data, in which a device must agree with the CPU.
namespace lathe {

class Rig;

struct Trial {
  std::string name;
  bool is_exact;  // every device has the same bits; otherwise they differ only by rounding
  std::function<void(Rig& rig)> run;
};

std::vector<Trial> device_trials();

// Empty if there is none. The seed chooses the data and the shapes, and 0 gives small ones.
std::string difference_from_cpu(const Trial& trial, Device& device, Compute& cpu,
                                uint32_t seed = 0);

}  // namespace lathe
