#pragma once

#include <functional>
#include <memory>

#include "models/model.h"
#include "models/settings.h"

namespace lathe {

// How a family departs from the plain pre-norm decoder with RoPE and a gated SiLU feed-forward.
struct DecoderTraits {
  bool gguf_pairs_rotary_rows = false;  // see `Weight`
  bool qkv_bias = false;                // required; any other bias is used if it is there
  bool qk_norm = false;
  size_t default_head_size = 0;  // for a folder that states none; 0 divides the width
  // The positions that a layer's rows see, or 0 for all.
  std::function<size_t(size_t layer)> window = [](size_t /*layer*/) { return 0; };
  // Where a GGUF states one window for all layers; empty if the family's GGUFs have none.
  Name window_key = {};
};

std::unique_ptr<Architecture> describe_decoder(const Checkpoint& checkpoint,
                                               const DecoderTraits& traits);

}  // namespace lathe
