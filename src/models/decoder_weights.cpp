#include "models/decoder_weights.h"

#include <fmt/format.h>

namespace lathe {
namespace {

// Declares the weights of one block.
class BlockDeclaration {
 public:
  BlockDeclaration(const Settings& stated, const DecoderTraits& traits,
                   const DecoderSettings& settings, size_t layer, Manifest& manifest)
      : stated_(stated), traits_(traits), settings_(settings), layer_(layer), manifest_(manifest) {}

  BlockWeights declare() const {
    BlockWeights w;
    w.attention_norm = norm({"attn_norm", "input_layernorm"}, width_);
    if (settings_.latent) {
      w.latent = declare_latent(*settings_.latent, width_, layer_, block_, manifest_);
    } else {
      declare_attention(w);
    }
    declare_feed_forward(w.feed_forward);
    const DecoderNorms& names = traits_.norms;
    if (names.attention_output) w.attention_output_norm = norm(*names.attention_output, width_);
    if (names.feed_forward_output) {
      w.feed_forward.output_norm = norm(*names.feed_forward_output, width_);
    }
    if (const TernarySettings& ternary = settings_.ternary; ternary.has_sub_norms) {
      w.attention_sub_norm = norm(ternary.attention_sub_norm, settings_.attention.query_width());
      w.feed_forward.sub_norm = norm(ternary.feed_forward_sub_norm, settings_.feed_forward);
    }
    return w;
  }

 private:
  Weight norm(const Name& name, size_t size) const {
    return manifest_.require_gain((block_ + name).weight(), size, traits_.norms.folder_offset);
  }

  LinearWeights linear(const Name& name, size_t outputs, size_t inputs, bool biased,
                       size_t paired = 0) const {
    const Name bias = (block_ + name).bias();
    LinearWeights weights{manifest_.require((block_ + name).weight(), {outputs, inputs}, paired),
                          biased ? manifest_.require(bias, {outputs}, paired)
                                 : manifest_.optional(bias, {outputs}, paired)};
    declare_ternary(settings_.ternary, block_ + name, weights, manifest_);
    return weights;
  }

  void declare_attention(BlockWeights& w) const {
    const AttentionShape& shape = settings_.attention;
    const size_t paired = traits_.gguf_pairs_rotary_rows ? shape.head_size : 0;
    const bool biased = traits_.qkv_bias || stated_.flag({"", "attention_bias"}).value_or(false);
    w.query = linear({"attn_q", "self_attn.q_proj"}, shape.query_width(), width_, biased, paired);
    w.key = linear({"attn_k", "self_attn.k_proj"}, shape.kv_width(), width_, biased, paired);
    w.value = linear({"attn_v", "self_attn.v_proj"}, shape.kv_width(), width_, biased);
    w.output = linear({"attn_output", "self_attn.o_proj"}, width_, shape.query_width(), false);
    if (traits_.qk_norm) {
      w.query_norm = norm({"attn_q_norm", "self_attn.q_norm"}, shape.head_size);
      w.key_norm = norm({"attn_k_norm", "self_attn.k_norm"}, shape.head_size);
    }
    w.window = traits_.window(layer_);
  }

  void declare_feed_forward(FeedForwardWeights& w) const {
    w.norm = norm(traits_.norms.feed_forward, width_);
    const std::optional<ExpertSettings>& experts = settings_.experts;
    if (experts && layer_ >= experts->dense_layers) {
      w.experts = declare_experts(*experts, width_, block_, manifest_);
    }
    const size_t hidden =
        w.experts ? experts->shared * experts->feed_forward : settings_.feed_forward;
    if (hidden == 0) return;
    const auto name = [&](const char* role) {
      return Name{fmt::format("ffn_{}{}", role, w.experts ? "_shexp" : ""),
                  fmt::format("mlp.{}{}_proj", w.experts ? "shared_experts." : "", role)};
    };
    const bool biased = stated_.flag({"", "mlp_bias"}).value_or(false);
    w.gate = linear(name("gate"), hidden, width_, biased);
    w.up = linear(name("up"), hidden, width_, biased);
    w.down = linear(name("down"), width_, hidden, biased);
  }

  const Settings& stated_;
  const DecoderTraits& traits_;
  const DecoderSettings& settings_;
  size_t layer_;
  Manifest& manifest_;
  Name block_ = block_name(layer_);
  size_t width_ = settings_.dimensions.width;
};

}  // namespace

Name block_name(size_t layer) {
  return {fmt::format("blk.{}.", layer), fmt::format("model.layers.{}.", layer)};
}

DecoderWeights declare_decoder_weights(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                       const DecoderSettings& settings, Manifest& manifest) {
  const Settings stated(checkpoint, traits.folder_defaults);
  const Dimensions& dimensions = settings.dimensions;
  const std::vector table_shape{dimensions.vocabulary, dimensions.width};

  DecoderWeights weights;
  weights.embedding = manifest.require(kEmbeddingName, table_shape);
  for (size_t layer = 0; layer < dimensions.layers; ++layer) {
    weights.blocks.push_back(BlockDeclaration(stated, traits, settings, layer, manifest).declare());
  }
  for (size_t extra = 0; extra < settings.prediction_layers; ++extra) {
    manifest.spare(block_name(dimensions.layers + extra));
  }
  weights.final_norm = manifest.require_gain({"output_norm.weight", "model.norm.weight"},
                                             dimensions.width, traits.norms.folder_offset);
  const Name head{"output.weight", "lm_head.weight"};
  const bool may_tie = stated.flag({"", "tie_word_embeddings"}).value_or(stated.from_gguf());
  weights.head =
      may_tie ? manifest.optional(head, table_shape) : manifest.require(head, table_shape);
  if (!weights.head) {
    weights.head = manifest.tie(head, kEmbeddingName);
    weights.embedding = manifest.declared(kEmbeddingName);
  }
  if (manifest.has(head)) manifest.look_up_only(kEmbeddingName);
  return weights;
}

}  // namespace lathe
