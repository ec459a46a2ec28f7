#pragma once

#include <vector>

#include "engine/plan/residency.h"

namespace lathe {

// What a layer, or the head, takes on a card.
struct LayerSize {
  size_t common_bytes = 0;  // of the weights that every token needs
  size_t expert_bytes = 0;
  size_t expert_weights = 0;
  float expert_share = 0;                   // that one token reads
  std::vector<std::string> expert_tensors;  // as the checkpoint names them
  std::vector<std::string> expert_names;    // as a GGUF would
  size_t row_bytes = 0;                     // working memory for each row of a pass, at most
};

// Routed ones.
bool holds_experts(const Manifest::Entry& entry);

struct LayerSizes {
  explicit LayerSizes(const Architecture& architecture);

  std::vector<LayerSize> layers;
  LayerSize ends;
};

}  // namespace lathe
