#include "engine/plan/layer_sizes.h"

#include <utility>

namespace lathe {
namespace {

// A card hands out large memory in pieces of this size.
size_t allocated(size_t bytes) {
  constexpr size_t kCardPage = size_t{2} << 20;
  return round_up(bytes, bytes > kCardPage / 2 ? kCardPage : 512);
}

}  // namespace

bool holds_experts(const Manifest::Entry& entry) {
  return entry.name.gguf.ends_with("_exps.weight");
}

LayerSizes::LayerSizes(const Architecture& architecture)
    : layers(architecture.dimensions().layers) {
  const std::vector<Manifest::Entry>& entries = architecture.manifest().entries();
  size_t bytes = 0;  // of a stack that a folder has in parts
  for (size_t i = 0; i < entries.size(); ++i) {
    const Manifest::Entry& entry = entries[i];
    if (entry.share == 0) continue;
    const std::optional<size_t> layer = entry.name.layer();
    LayerSize& size = layer ? layers.at(*layer) : ends;
    const size_t outputs = entry.weight.outputs();
    const size_t inputs = entry.weight.inputs();
    // Each product's results, and its input at a byte and a half for each value.
    const size_t matrices = entry.shape.size() == 3 ? entry.shape[0] : 1;
    if (outputs > 1) size.row_bytes += (4 * outputs + 2 * matrices * inputs) * entry.share;
    const bool is_expert = holds_experts(entry);
    if (is_expert) {
      size.expert_tensors.push_back(entry.weight.tensor->name);
      size.expert_weights += outputs * inputs;
      size.expert_share = entry.share;
    }
    bytes += bytes_to_hold(entry.weight);
    if (i + 1 < entries.size() && entries[i + 1].name.gguf == entry.name.gguf) continue;
    (is_expert ? size.expert_bytes : size.common_bytes) += allocated(std::exchange(bytes, 0));
    if (is_expert) size.expert_names.push_back(entry.name.gguf);
  }
}

}  // namespace lathe
