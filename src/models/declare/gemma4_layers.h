#pragma once

#include <optional>
#include <vector>

#include "models/declare/declaration.h"
#include "parts/feed_forward.h"
#include "parts/grouped_attention.h"

namespace lathe::gemma4 {

inline const Name kKeysAsValuesKey{"", "attention_k_eq_v"};

// The settings in which one layer differs from the next, with no weights yet.
struct LayerSettings {
  GroupedAttention attention;
  std::optional<size_t> reads_cache_of;  // an earlier layer
  GatedFeedForward feed_forward;
};

std::vector<LayerSettings> read_layers(Declaration& model);

}  // namespace lathe::gemma4
