#pragma once

#include <functional>
#include <optional>

#include "layers/attention.h"
#include "layers/linear.h"
#include "layers/rope.h"
#include "models/expert_settings.h"
#include "models/latent_settings.h"
#include "models/model.h"
#include "models/settings.h"
#include "models/ternary_settings.h"

namespace lathe {

inline const Name kEmbeddingName{"token_embd.weight", "model.embed_tokens.weight"};

// The norms of a block that families name differently, or lack.
struct DecoderNorms {
  Name feed_forward = {"ffn_norm", "post_attention_layernorm"};
  // With these, each half of a block is normalised again before it is added.
  std::optional<Name> attention_output = {};
  std::optional<Name> feed_forward_output = {};
  float folder_offset = 0;  // for all of the model's norms; see `Manifest::require_gain`
};

// How a family departs from the plain pre-norm decoder with RoPE and a gated SiLU feed-forward.
struct DecoderTraits {
  // What its config class in transformers assumes, and a folder may so leave out; see `Settings`.
  std::string_view folder_defaults = {};
  bool gguf_pairs_rotary_rows = false;  // see `Weight`
  bool qkv_bias = false;                // required; any other bias is used if it is there
  bool qk_norm = false;
  Activation activation = Activation::kSilu;
  // Name the type when setting this. After bare braces, GCC 12 destroys it twice if a later
  // initialiser throws.
  DecoderNorms norms = DecoderNorms();
  // The positions that a layer's rows see, or 0 for all.
  std::function<size_t(size_t layer)> window = [](size_t /*layer*/) { return 0; };
  // Where a GGUF states the size of the windows, and that every Nth layer has none. Each is empty
  // if the family's GGUFs cannot say it.
  Name window_key = {};
  Name window_period_key = {};
  std::string_view rope_object = "rope_parameters";  // where a folder of transformers 5 has RoPE

  enum class Heads { kGrouped, kLatent, kSparseLatent };
  Heads heads = Heads::kGrouped;
  std::optional<ExpertSettings> experts = {};  // the family's usual values, if it has any
};

struct DecoderSettings {
  Dimensions dimensions;
  AttentionShape attention;  // unless it is latent
  std::optional<LatentSettings> latent;
  std::optional<ExpertSettings> experts;
  size_t prediction_layers = 0;  // follow the others in some files, and are not run
  size_t feed_forward = 0;
  Activation activation = Activation::kSilu;
  float epsilon = 0;
  RopeSettings rope;
  std::optional<RopeSettings> window_rope;  // in its place, for the layers that have a window
  TernarySettings ternary;
};

DecoderSettings read_decoder_settings(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                      Manifest& manifest);

GgufSettings write_decoder_settings(const Settings& stated, const DecoderTraits& traits,
                                    const DecoderSettings& settings);

}  // namespace lathe
