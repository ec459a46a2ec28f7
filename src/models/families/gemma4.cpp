// Gemma 4's text model. As in Gemma 3, most layers see only a window, and each part is normalised
// before and after. The other layers have larger heads. In the small models a token has an input
// for each layer, and the later layers read the cache of earlier ones. One model has experts.
// Each has an assistant: a prediction head of a few such layers, which read the model's cache.
#include <fmt/format.h>

#include <cmath>

#include "models/declare/attention.h"
#include "models/declare/experts.h"
#include "models/declare/gemma4_layers.h"
#include "models/declare/logits.h"
#include "models/declare/rope.h"
#include "models/families.h"
#include "models/head_pairing.h"
#include "parts/borrowed_attention.h"
#include "parts/layer_inputs.h"
#include "parts/rescale.h"

namespace lathe {
namespace gemma4 {
namespace {

constexpr std::string_view kSharedDefaults = R"(
    "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
    "tie_word_embeddings": true, "vocab_size_per_layer_input": 262144)";
constexpr std::string_view kUsualDefaults = R"(
    "sliding_window": 512, "max_position_embeddings": 131072, "hidden_size_per_layer_input": 256)";
constexpr std::string_view kUnifiedDefaults = R"(
    "sliding_window": 1024, "max_position_embeddings": 262144,
    "use_bidirectional_attention": "vision")";
constexpr std::array kSpellings{Respelling{"mlp.gate.", "router.proj."},
                                Respelling{"mlp.experts.", "experts."}};

void refuse_relatives(const Settings& stated) {
  const Name key{"attention.causal", "use_bidirectional_attention"};
  if (stated.from_gguf() ? stated.flag(key) == false : stated.text(key) == "all")
    stated.refuse(
        key, "marks an embedding model, but lathe runs this family only with causal attention");
}

void spare_other_senses(Manifest& manifest) {
  for (const char* part : {"audio_tower", "embed_audio", "embed_vision", "vision_embedder"})
    manifest.spare({"", fmt::format("model.{}.", part)});
}

// Of one layer's input, or 0 if there are none.
size_t read_input_size(Declaration& model) {
  const Settings& stated = model.stated;
  const Name key{"embedding_length_per_layer_input", "hidden_size_per_layer_input"};
  const size_t size = stated.count(key, 0).value_or(0);
  if (size > kMaxHeadSize) stated.refuse(key, fmt::format("may be {} at most", kMaxHeadSize));
  const Name rows_key{"", "vocab_size_per_layer_input"};
  const size_t vocabulary = model.dimensions().vocabulary;
  if (size != 0 && stated.count(rows_key).value_or(vocabulary) != vocabulary)
    stated.refuse(rows_key, "must equal vocab_size, since every token needs its inputs");
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_count(key, size); });
  return size;
}

// llama.cpp's files do not say. Of the published models, it is those without inputs for each layer.
bool read_sight_of_whole_images(Declaration& model, bool has_layer_inputs) {
  const Settings& stated = model.stated;
  const Name key{"attention.sees_whole_images", "use_bidirectional_attention"};
  if (stated.from_gguf()) return stated.flag(key).value_or(!has_layer_inputs);
  // A null turns off what the family's defaults turn on.
  const bool sees = stated.mentions(key)
                        ? Settings(model.manifest().checkpoint()).text(key) == "vision"
                        : stated.text(key) == "vision";
  if (sees == has_layer_inputs)
    model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_flag(key, sees); });
  return sees;
}

// The token whose inputs for each layer an image's rows get.
Token read_stand_in(Declaration& model) {
  const Name key{"per_layer_input_image_token_id", "pad_token_id"};
  const size_t token = model.stated.count(key, 0).value_or(0);
  if (token >= model.dimensions().vocabulary)
    model.stated.refuse(key, "must be a token of the vocabulary");
  if (token != 0) model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_count(key, token); });
  return static_cast<Token>(token);
}

std::optional<ExpertSettings> read_routing(Declaration& model) {
  const Settings& stated = model.stated;
  const Name count_key{"expert_count", "num_experts"};
  const Name chosen_key{"expert_used_count", "top_k_experts"};
  const Name hidden_key = stated.first_stated(
      {"expert_feed_forward_length", "moe_intermediate_size"}, {"", "expert_intermediate_size"});
  if (stated.from_gguf() ? stated.count(count_key, 0).value_or(0) == 0
                         : !stated.flag({"", "enable_moe_block"}).value_or(false))
    return std::nullopt;
  ExpertSettings experts;
  experts.router.experts = model.keep_count(count_key);
  experts.router.chosen = model.keep_count(chosen_key, experts.router.experts);
  experts.router.normalises = true;
  experts.activation.function = Activation::kGeluTanh;
  experts.hidden = stated.required_count(hidden_key);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_count({"expert_feed_forward_length", ""}, experts.hidden);
  });
  return experts;
}

// A GGUF may have multiplied it into other weights.
Weight declare_factors(const Layer& layer, const Name& name, size_t count) {
  Manifest& manifest = layer.model.manifest();
  return layer.model.stated.from_gguf() ? manifest.optional(layer.prefix + name, {count})
                                        : manifest.require(layer.prefix + name, {count});
}

LayerInputSource declare_input_source(Declaration& model, size_t size, Token stand_in) {
  const Dimensions& sizes = model.dimensions();
  const Layer outside{model, 0, {"", "model."}};
  const Name table{"per_layer_token_embd.weight", "model.embed_tokens_per_layer.weight"};
  LayerInputSource source;
  source.size = size;
  source.stand_in = stand_in;
  source.table = model.manifest().require(table, {sizes.vocabulary, sizes.layers * size});
  model.manifest().look_up_only(table);
  source.projection = outside.linear({"per_layer_model_proj", "per_layer_model_projection"},
                                     sizes.layers * size, sizes.width);
  source.norm = outside.norm({"per_layer_proj_norm", "per_layer_projection_norm"}, size);
  return source;
}

LayerInput declare_input(const Layer& layer, size_t size) {
  const size_t width = layer.model.dimensions().width;
  LayerInput input;
  input.layer = layer.index;
  input.gate = layer.linear({"inp_gate", "per_layer_input_gate"}, size, width);
  input.output = layer.linear({"proj", "per_layer_projection"}, width, size);
  return input;
}

// A GGUF has no key for it.
bool takes_keys_as_values(const Layer& layer) {
  const auto has = [&](const char* name) {
    return layer.model.manifest().has(layer.prefix + Name{name, ""});
  };
  return layer.model.stated.from_gguf() ? !has("attn_v.weight") && !has("attn_qkv.weight")
                                        : layer.model.stated.flag(kKeysAsValuesKey).value_or(false);
}

template <class Kind = GroupedAttention>
Residual declare_attention(const Layer& layer, const GroupedAttention& attention) {
  const bool is_global = attention.window == 0;
  // Only this tensor tells a GGUF's reader that most pairs of channels stand still.
  if (is_global && attention.rope->divisors.empty())
    layer.model.manifest().require(kRopeDivisorsName, {attention.shape.head_size / 2});
  const bool keys_as_values = is_global && takes_keys_as_values(layer);
  return {layer.norm(kAttentionNorm),
          Kind(declare(layer, attention, {.head_norms = true, .keys_as_values = keys_as_values})),
          layer.norm({"post_attention_norm", "post_attention_layernorm"})};
}

Residual declare_feed_forward(const Layer& layer, const GatedFeedForward& dense,
                              const std::optional<ExpertSettings>& experts) {
  const NormWeights before = layer.norm({"ffn_norm", "pre_feedforward_layernorm"});
  const NormWeights after = layer.norm({"post_ffw_norm", "post_feedforward_layernorm"});
  if (!experts) return {before, declare(layer, dense), after};

  const size_t width = layer.model.dimensions().width;
  const Weight router_gain = layer.model.manifest().require(
      layer.prefix + Name{"ffn_gate_inp.scale", "router.scale"}, {width});
  ExpertsBesideDense both;
  both.dense = declare(layer, dense);
  both.after_dense = layer.norm({"post_ffw_norm_1", "post_feedforward_layernorm_1"});
  both.before_router = {router_gain, layer.model.epsilon};
  both.before_experts = layer.norm({"pre_ffw_norm_2", "pre_feedforward_layernorm_2"});
  both.routed = declare(layer, *experts).routed;
  both.expert_factors = declare_factors(layer, {"ffn_down_exps.scale", "router.per_expert_scale"},
                                        experts->router.experts);
  both.after_experts = layer.norm({"post_ffw_norm_2", "post_feedforward_layernorm_2"});
  return {before, std::move(both), after};
}

Residual declare_rescale(const Layer& layer) {
  Rescale rescale;
  rescale.factor = declare_factors(layer, {"layer_output_scale.weight", "layer_scalar"}, 1);
  return {{}, rescale};
}

// The model's last attention that stores keys and values, with a window or without.
std::shared_ptr<const GroupedAttention> last_storing(const Architecture& model, bool has_window) {
  std::shared_ptr<const GroupedAttention> last;
  for (const Block& block : model.blocks()) {
    for (const Residual& residual : block) {
      const auto attention = std::dynamic_pointer_cast<const GroupedAttention>(residual.part);
      if (attention && !attention->kv_from && (attention->window != 0) == has_window)
        last = attention;
    }
  }
  return last;
}

std::unique_ptr<Architecture> describe_with(const Checkpoint& checkpoint,
                                            std::string_view own_defaults) {
  const std::string defaults = fmt::format("{{{},{}}}", kSharedDefaults, own_defaults);
  Declaration model(
      checkpoint, {.folder_defaults = defaults, .rope_base = 1e6, .folder_spellings = kSpellings});
  refuse_relatives(model.stated);
  spare_other_senses(model.manifest());
  model.ends().embedding_scale = std::sqrt(static_cast<float>(model.dimensions().width));
  read_logit_cap(model);
  std::vector<LayerSettings> settings = read_layers(model);
  const size_t input_size = read_input_size(model);
  const Token stand_in = input_size == 0 ? 0 : read_stand_in(model);
  const bool sees_whole_images = read_sight_of_whole_images(model, input_size != 0);
  model.dimensions().sees_whole_images = sees_whole_images;
  const std::optional<ExpertSettings> experts = read_routing(model);

  std::vector<std::shared_ptr<const Part>> attentions(settings.size());
  for (const Layer& layer : model.layers()) {
    auto& [attention, source, dense] = settings[layer.index];
    attention.sees_whole_images = sees_whole_images && attention.window != 0;
    if (source) attention.kv_from = attentions[*source];
    Block block;
    if (input_size != 0 && layer.index == 0)
      block.push_back({{}, declare_input_source(model, input_size, stand_in)});
    block.push_back(declare_attention(layer, attention));
    attentions[layer.index] = block.back().part;
    block.push_back(declare_feed_forward(layer, dense, experts));
    if (input_size != 0) {
      block.push_back({{},
                       declare_input(layer, input_size),
                       layer.norm({"post_norm", "post_per_layer_input_norm"})});
    }
    block.push_back(declare_rescale(layer));
    model.add_block(std::move(block));
  }
  return model.finish();
}

}  // namespace
}  // namespace gemma4

std::unique_ptr<Architecture> describe_gemma4(const Checkpoint& checkpoint) {
  return gemma4::describe_with(checkpoint, gemma4::kUsualDefaults);
}

std::unique_ptr<Architecture> describe_gemma4_unified(const Checkpoint& checkpoint) {
  return gemma4::describe_with(checkpoint, gemma4::kUnifiedDefaults);
}

std::shared_ptr<const PredictionHead> describe_assistant(const Checkpoint& file,
                                                         const Architecture& model) {
  const std::string defaults =
      fmt::format("{{{},{}}}", gemma4::kSharedDefaults, gemma4::kUsualDefaults);
  Declaration own(file, {.folder_defaults = defaults, .rope_base = 1e6});
  std::vector<gemma4::LayerSettings> settings = gemma4::read_layers(own);
  const Dimensions& sizes = own.dimensions();
  const size_t model_width = model.dimensions().width;
  const Name state_output{"nextn.post_projection.weight", "post_projection.weight"};
  if (const Tensor* stored = file.find(state_output.in(file.container())))
    require_head_for(file, model, "model's width", stored->rows(), model_width);
  require_head_for(file, model, "vocabulary", sizes.vocabulary, model.dimensions().vocabulary);

  const std::shared_ptr<PredictionHead> head = own.begin_head();
  Manifest& manifest = head->manifest;
  head->is_assistant = true;
  head->join.matrix = manifest.require({"nextn.pre_projection.weight", "pre_projection.weight"},
                                       {sizes.width, 2 * model_width});
  for (size_t index = 0; index < settings.size(); ++index) {
    const Layer layer{own, index};
    GroupedAttention& attention = settings[index].attention;
    const auto source = gemma4::last_storing(model, attention.window != 0);
    require_head_for(file, model, "head size", attention.shape.head_size, source->shape.head_size);
    require_head_for(file, model, "number of KV heads", attention.shape.kv_heads,
                     source->shape.kv_heads);
    attention.window = std::min(attention.window, source->window);
    attention.kv_from = source;
    head->block.push_back(gemma4::declare_attention<BorrowedAttention>(layer, attention));
    head->block.push_back(gemma4::declare_feed_forward(layer, settings[index].feed_forward, {}));
    head->block.push_back(gemma4::declare_rescale(layer));
  }
  head->final_norm = Layer{own, 0, {}}.norm(own.conventions.final_norm);
  head->output = manifest.require(kEmbeddingName, {sizes.vocabulary, sizes.width});
  head->state_output.matrix = manifest.require(state_output, {model_width, sizes.width});
  return head;
}

}  // namespace lathe
