#include "parts/pooled_head.h"

namespace lathe {

LoadedPooledHead::LoadedPooledHead(const PooledHead& head, Device& device, size_t width)
    : device_(device), width_(width), states_(device.new_buffer()) {
  for (const auto& [linear, has_tanh] : head) {
    layers_.push_back(
        {device.load_linear(linear, {}), linear.matrix.outputs(), has_tanh, device.new_buffer()});
  }
}

std::vector<float> LoadedPooledHead::apply(std::span<const float> states) {
  Rows rows = states_->reserve(states.size() / width_, width_);
  device_.upload(states, rows);
  for (const Layer& layer : layers_) {
    const Rows results = layer.results->reserve(rows.count, layer.outputs);
    device_.project({rows}, {{*layer.linear, results}});
    if (layer.has_tanh) device_.soft_cap(results, 1);
    rows = results;
  }
  return device_.download(rows);
}

}  // namespace lathe
