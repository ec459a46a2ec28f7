#include "device/cpu/activation.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace lathe {
namespace {

void activate_run(const kernels::Kernels& kernels, GatedActivation activation, const float* gates,
                  const float* ups, size_t count, float* out) {
  switch (activation.function) {
    case Activation::kSilu:
      return kernels.silu_multiply(gates, ups, count, out);
    case Activation::kRelu2:
      return kernels.relu2_multiply(gates, ups, count, out);
    case Activation::kShiftedSwish:
      kernels.scale(gates, kSwishSlope, count, out);
      kernels.sigmoid_multiply(out, gates, count, out);
      for (size_t i = 0; i < count; ++i) out[i] *= ups[i] + 1;
      return;
    case Activation::kCappedSilu: {
      std::array<float, kernels::kTileRows> capped_ups;
      kernels.soft_cap(ups, activation.limit, count, capped_ups.data());
      kernels.soft_cap(gates, activation.gate_cap, count, out);
      kernels.sigmoid_multiply(gates, out, count, out);
      return kernels.multiply(out, capped_ups.data(), count, out);
    }
    case Activation::kGeluTanh:
      kernels.gelu_tanh(gates, count, out);
      for (size_t i = 0; i < count; ++i) out[i] *= ups[i];
  }
}

void activate_within_limit(const kernels::Kernels& kernels, GatedActivation activation,
                           const float* gates, const float* ups, size_t count, float* out) {
  const float limit = activation.limit;
  if (std::isinf(limit) || activation.function == Activation::kCappedSilu)
    return activate_run(kernels, activation, gates, ups, count, out);
  std::array<float, kernels::kTileRows> limited_gates, limited_ups;
  // A fixed length lets the compiler use vectors.
  for (size_t i = 0; i < kernels::kTileRows; ++i) {
    limited_gates[i] = std::min(gates[i], limit);
    limited_ups[i] = std::max(std::min(ups[i], limit), -limit);
  }
  activate_run(kernels, activation, limited_gates.data(), limited_ups.data(), count, out);
}

}  // namespace

void activate_tile(const kernels::Kernels& kernels, GatedActivation activation, const Tile& tile,
                   const float* gates, const float* ups, HostRows out) {
  for (size_t token = 0; token < tile.tokens; ++token) {
    const size_t offset = token * kernels::kTileRows;
    activate_within_limit(kernels, activation, gates + offset, ups + offset, tile.outputs,
                          out[tile.first_token + token] + tile.first_output);
  }
}

}  // namespace lathe
