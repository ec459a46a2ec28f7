#include "models/decoder_weights.h"

#include <algorithm>

#include "base/error.h"
#include "models/rope_settings.h"

namespace lathe {
namespace {

const Name kContextKey{"context_length", "max_position_embeddings"};
const Name kWidthKey{"embedding_length", "hidden_size"};
const Name kLayersKey{"block_count", "num_hidden_layers"};
const Name kFeedForwardKey{"feed_forward_length", "intermediate_size"};
const Name kHeadsKey{"attention.head_count", "num_attention_heads"};
const Name kKvHeadsKey{"attention.head_count_kv", "num_key_value_heads"};
const Name kHeadSizeKey{"attention.key_length", "head_dim"};
const Name kValueSizeKey{"attention.value_length", ""};
const Name kEpsilonKey{"attention.layer_norm_rms_epsilon", "rms_norm_eps"};
const Name kPredictionLayersKey{"nextn_predict_layers", "num_nextn_predict_layers"};
const Name kVocabularyKey{"vocab_size", "vocab_size"};

constexpr size_t kMostLayers = 4096;

const Name kEmbedding{"token_embd.weight", "model.embed_tokens.weight"};
const Name kWeight{".weight", ".weight"};
const Name kBias{".bias", ".bias"};

AttentionShape read_attention_shape(const Settings& settings, const DecoderTraits& traits,
                                    size_t width) {
  AttentionShape shape;
  shape.heads = settings.required_count(kHeadsKey);
  shape.kv_heads = settings.count(kKvHeadsKey).value_or(shape.heads);
  if (shape.heads % shape.kv_heads != 0) {
    settings.refuse(kKvHeadsKey, fmt::format("must divide the {} heads", shape.heads));
  }
  const bool has_default = traits.default_head_size != 0 && !settings.from_gguf();
  shape.head_size = settings.count(kHeadSizeKey)
                        .value_or(has_default ? traits.default_head_size : width / shape.heads);
  if (shape.head_size == 0 || shape.head_size % 2 != 0 || shape.head_size > kernels::kMaxHeadSize) {
    settings.refuse(kHeadSizeKey, fmt::format("comes to {}, but must be even and from 2 to {}",
                                              shape.head_size, kernels::kMaxHeadSize));
  }
  return shape;
}

// Not every GGUF states it.
size_t read_vocabulary(const Checkpoint& checkpoint, const Settings& settings) {
  const Tensor* embedding = checkpoint.find(kEmbedding.in(checkpoint.container()));
  const size_t rows = embedding != nullptr ? embedding->rows() : 0;
  return settings.count(kVocabularyKey).value_or(std::clamp<size_t>(rows, 1, Settings::kMaxCount));
}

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
    if (traits_.output_norms) {
      w.attention_output_norm = norm({"post_attention_norm", "input_layernorm_2"}, width_);
      w.feed_forward.output_norm = norm({"post_ffw_norm", "post_attention_layernorm_2"}, width_);
    }
    if (const TernarySettings& ternary = settings_.ternary; ternary.has_sub_norms) {
      w.attention_sub_norm = norm(ternary.attention_sub_norm, settings_.attention.query_width());
      w.feed_forward.sub_norm = norm(ternary.feed_forward_sub_norm, settings_.feed_forward);
    }
    return w;
  }

 private:
  Weight norm(const Name& name, size_t size) const {
    return manifest_.require(block_ + name + kWeight, {size});
  }

  LinearWeights linear(const Name& name, size_t outputs, size_t inputs, bool biased,
                       size_t paired = 0) const {
    const Name bias = block_ + name + kBias;
    LinearWeights weights{manifest_.require(block_ + name + kWeight, {outputs, inputs}, paired),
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
    w.norm = norm({"ffn_norm", "post_attention_layernorm"}, width_);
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

// A GGUF counts the prediction layers among its blocks.
void read_layers(const Settings& stated, DecoderSettings& settings) {
  size_t& layers = settings.dimensions.layers;
  layers = stated.required_count(kLayersKey);
  if (layers > kMostLayers)
    stated.refuse(kLayersKey, fmt::format("may be {} at most", kMostLayers));
  settings.prediction_layers = stated.count(kPredictionLayersKey, 0).value_or(0);
  if (settings.prediction_layers >= layers)
    stated.refuse(kPredictionLayersKey, "leaves no layer to run");
  if (stated.from_gguf()) layers -= settings.prediction_layers;
}

void read_heads(const Settings& stated, const DecoderTraits& traits, Manifest& manifest,
                DecoderSettings& settings) {
  Dimensions& dimensions = settings.dimensions;
  AttentionWork& work = dimensions.attention_work;
  if (traits.heads == DecoderTraits::Heads::kGrouped) {
    settings.attention = read_attention_shape(stated, traits, dimensions.width);
    settings.rope = read_rope_settings(stated, manifest, settings.attention.head_size,
                                       dimensions.trained_context);
    work.per_seen = dimensions.layers * 2 * settings.attention.query_width();
    return;
  }
  LatentSettings& latent = settings.latent.emplace(read_latent_settings(stated));
  settings.rope =
      read_rope_settings(stated, manifest, latent.rotary_size, dimensions.trained_context);
  if (settings.rope.scaling != RopeSettings::Scaling::kNone) {
    stated.refuse({"rope.scaling.type", "rope_scaling"},
                  "is set, but lathe runs latent attention without RoPE scaling");
  }
  work.per_seen = dimensions.layers * latent.heads * (latent.cached_width() + latent.rank);
  if (traits.heads == DecoderTraits::Heads::kLatent) return;
  read_index_settings(stated, dimensions.layers, dimensions.trained_context, latent);
  work.most_seen = latent.index.picks;
  work.per_indexed = std::count(latent.has_index.begin(), latent.has_index.end(), true) *
                     latent.index.heads * latent.index.width;
}

void write_window(const Settings& stated, const DecoderTraits& traits, size_t layers,
                  GgufSettings& gguf) {
  const size_t window = traits.window_key.gguf.empty() ? 0 : traits.window(0);
  for (size_t layer = 0; layer < layers; ++layer) {
    if (traits.window(layer) == window) continue;
    stated.refuse({"", "sliding_window"},
                  "is in use, which a GGUF of this family cannot express; run the folder as it is");
  }
  if (window != 0) gguf.set_count(traits.window_key, window);
}

}  // namespace

Name block_name(size_t layer) {
  return {fmt::format("blk.{}.", layer), fmt::format("model.layers.{}.", layer)};
}

DecoderSettings read_decoder_settings(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                      Manifest& manifest) {
  const Settings stated(checkpoint);
  const Name activation{"", "hidden_act"};
  const std::string expected = traits.activation == Activation::kSilu ? "silu" : "relu2";
  if (const std::string name = stated.text(activation).value_or(expected);
      (name == "swish" ? "silu" : name) != expected) {
    stated.refuse(activation,
                  fmt::format("is \"{:.40}\", but this family runs with {}", name, expected));
  }
  DecoderSettings settings;
  Dimensions& dimensions = settings.dimensions;
  dimensions.vocabulary = read_vocabulary(checkpoint, stated);
  dimensions.width = stated.required_count(kWidthKey);
  read_layers(stated, settings);
  // The two defaults are those of transformers; a GGUF always has both keys.
  dimensions.trained_context = stated.count(kContextKey).value_or(2048);
  settings.epsilon = stated.from_gguf() ? stated.required_positive(kEpsilonKey)
                                        : stated.positive(kEpsilonKey).value_or(1e-6);
  settings.feed_forward = stated.required_count(kFeedForwardKey);
  settings.activation = traits.activation;
  settings.ternary = read_ternary_settings(checkpoint, settings.epsilon);
  read_heads(stated, traits, manifest, settings);
  if (traits.experts) {
    const ExpertSettings& experts =
        settings.experts.emplace(read_expert_settings(stated, *traits.experts));
    dimensions.experts = experts.router.experts *
                         (dimensions.layers - std::min(dimensions.layers, experts.dense_layers));
  }
  // Qwen's instructions add YaRN to a config and leave its stated length as it was.
  const double stretched = settings.rope.original_context * settings.rope.factor;
  dimensions.trained_context =
      std::clamp<double>(stretched, dimensions.trained_context, Settings::kMaxCount);
  return settings;
}

GgufSettings write_decoder_settings(const Settings& stated, const DecoderTraits& traits,
                                    const DecoderSettings& settings) {
  GgufSettings gguf;
  gguf.set_count(kLayersKey, settings.dimensions.layers);
  gguf.set_count(kContextKey, settings.dimensions.trained_context);
  gguf.set_count(kWidthKey, settings.dimensions.width);
  gguf.set_count(kVocabularyKey, settings.dimensions.vocabulary);
  gguf.set_count(kFeedForwardKey, settings.feed_forward);
  if (settings.latent) {
    write_latent_settings(*settings.latent, gguf);
  } else {
    gguf.set_count(kHeadsKey, settings.attention.heads);
    gguf.set_count(kKvHeadsKey, settings.attention.kv_heads);
    gguf.set_count(kHeadSizeKey, settings.attention.head_size);
    gguf.set_count(kValueSizeKey, settings.attention.head_size);
  }
  if (settings.experts) write_expert_settings(*settings.experts, gguf);
  gguf.set_number(kEpsilonKey, settings.epsilon);
  write_ternary_settings(settings.ternary, gguf);
  write_window(stated, traits, settings.dimensions.layers, gguf);
  write_rope_settings(stated, settings.rope, gguf);
  return gguf;
}

DecoderWeights declare_decoder_weights(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                       const DecoderSettings& settings, Manifest& manifest) {
  const Settings stated(checkpoint);
  const Dimensions& dimensions = settings.dimensions;
  const std::vector table_shape{dimensions.vocabulary, dimensions.width};

  DecoderWeights weights;
  weights.embedding = manifest.require(kEmbedding, table_shape);
  for (size_t layer = 0; layer < dimensions.layers; ++layer) {
    weights.blocks.push_back(BlockDeclaration(stated, traits, settings, layer, manifest).declare());
  }
  for (size_t extra = 0; extra < settings.prediction_layers; ++extra) {
    manifest.spare(block_name(dimensions.layers + extra));
  }
  weights.final_norm =
      manifest.require({"output_norm.weight", "model.norm.weight"}, {dimensions.width});
  const Name head{"output.weight", "lm_head.weight"};
  const bool may_tie = stated.flag({"", "tie_word_embeddings"}).value_or(stated.from_gguf());
  weights.head =
      may_tie ? manifest.optional(head, table_shape) : manifest.require(head, table_shape);
  if (!weights.head) {
    weights.head = manifest.tie(head, kEmbedding);
    weights.embedding = manifest.declared(kEmbedding);
  }
  if (manifest.has(head)) manifest.look_up_only(kEmbedding);
  return weights;
}

}  // namespace lathe
