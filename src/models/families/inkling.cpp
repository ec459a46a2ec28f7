// Inkling-2-Mini's text model. Its middle layers run several times, and each part reads a mix of
// the sums of earlier blocks of layers in place of one residual stream.
#include <nlohmann/json.hpp>

#include "models/declare/block_sums.h"
#include "models/declare/experts.h"
#include "models/declare/logits.h"
#include "models/declare/relative_attention.h"
#include "models/families.h"

namespace lathe {
namespace inkling {
namespace {

constexpr std::string_view kFolderDefaults = R"({
    "vocab_size": 201024, "unpadded_vocab_size": 200058, "hidden_size": 2304,
    "num_hidden_layers": 24, "num_attention_heads": 24, "num_key_value_heads": 8, "head_dim": 128,
    "swa_num_attention_heads": 24, "swa_num_key_value_heads": 8, "swa_head_dim": 128,
    "sliding_window_size": 1024, "d_rel": 16, "rel_extent": 1024, "log_scaling_n_floor": 8192,
    "log_scaling_alpha": 0.1, "max_position_embeddings": 1048576, "conv_kernel_size": 4,
    "n_routed_experts": 128, "num_experts_per_tok": 8, "route_scale": 8, "intermediate_size": 1152,
    "qk_l2_clip_threshold": 22.627416997969522, "rel_l2_clip_threshold": 8,
    "n_layers_per_attn_res_block": 6, "mlp_gate_softcap": 4, "mlp_up_softcap": 25,
    "final_logit_softcapping": 30, "loop_layer_index_start": 6, "loop_layer_index_end": 18,
    "loop_num_passes": 3, "loop_gate_rank": 64})";
constexpr std::array kSpellings{Respelling{"gate.e_score_correction_bias", "gate.bias"}};

ExpertSettings read_capped_experts(Declaration& model) {
  const Settings& stated = model.stated;
  const Name hidden = stated.first_stated({"expert_feed_forward_length", "moe_intermediate_size"},
                                          {"", "intermediate_size"});
  return read_experts(
      model,
      {.router = {.gating = RouterSettings::Gating::kSigmoid,
                  .normalises = true,
                  .scale = static_cast<float>(stated.positive({"", "route_scale"}).value_or(1))},
       .activation = {Activation::kCappedSilu,
                      model.keep_positive({"activation.situ_linear_beta", "mlp_up_softcap"}),
                      model.keep_positive({"activation.situ_beta", "mlp_gate_softcap"})},
       .hidden = stated.required_count(hidden)});
}

// A folder has gate and up in one tensor, output by output, and a GGUF one after the other.
ConvolvedExperts declare_experts(const Layer& layer, const ExpertSettings& settings, size_t taps) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  ConvolvedExperts experts;
  experts.after = declare_residual_convolution(layer, {"ffn_post_conv", "mlp_sconv"}, width, taps);
  if (layer.model.stated.from_gguf()) {
    experts.routed = declare(layer, settings).routed;
    return experts;
  }
  const size_t count = settings.router.experts;
  const float share = static_cast<float>(settings.router.chosen) / count;
  ExpertWeights& routed = experts.routed = declare_router(layer, settings);
  const Name both = layer.prefix + Name{"ffn_gate_up_exps.weight", "mlp.experts.w13_weight"};
  const std::vector<WeightStack> pair = manifest.require_interleaved(
      both, {both.gguf, both.gguf}, count, settings.hidden, width, /*transposed=*/false, share);
  routed.gate = pair[0];
  routed.up = pair[1];
  routed.down =
      manifest.require_stack(layer.prefix + Name{"ffn_down_exps.weight", "mlp.experts.w2_weight"},
                             count, width, settings.hidden, share);
  return experts;
}

std::vector<NormWeights> declare_attention_norms(const Layer& layer, bool has_three) {
  if (!has_three) return {layer.norm({"attn_norm", "attn_norm"})};
  return {layer.norm({"attn_q_inp_norm", "q_input_norm"}),
          layer.norm({"attn_k_inp_norm", "k_input_norm"}),
          layer.norm({"attn_v_inp_norm", "v_input_norm"})};
}

}  // namespace
}  // namespace inkling

std::unique_ptr<Architecture> describe_inkling(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, {.folder_defaults = inkling::kFolderDefaults,
                                 .folder_spellings = inkling::kSpellings});
  // The publisher's config has switches for what transformers computes in only one way.
  model.require_values({{"q_bias", false},
                        {"o_bias", false},
                        {"n_shared_experts", 0},
                        {"use_value_norm_no_gamma", true},
                        {"attn_res_normalize_values", true},
                        {"scoring_func", "sigmoid"}});
  read_logit_cap(model);
  const size_t real_tokens = model.keep_count({"vocab_size_unpadded", "unpadded_vocab_size"},
                                              model.dimensions().vocabulary);
  const SumsSettings sums(model);
  const RelativeSettings relative = read_relative_attention(model);
  const ExpertSettings routed = inkling::read_capped_experts(model);
  model.manifest().spare({"", "model.mtp."});

  for (const Layer& layer : model.layers()) {
    RelativeAttention attention = declare(layer, relative);
    ConvolvedExperts experts = inkling::declare_experts(layer, routed, relative.taps);
    const bool is_global = attention.window == 0;
    std::tie(attention.input, experts.input) = sums.declare(layer, is_global);
    attention.input.norms = inkling::declare_attention_norms(layer, is_global);
    experts.input.norms = {layer.norm({"ffn_norm", "mlp_norm"})};
    Block block{{NormWeights(), attention}, {NormWeights(), experts}};
    if (layer.index + 1 == model.dimensions().layers)
      block.emplace_back(NormWeights(), sums.declare_last(model));
    model.add_block(block);
  }
  model.ends().embedding_norm = {
      model.manifest().require(Name{"token_embd_norm", "model.embed_norm"}.weight(),
                               {model.dimensions().width}),
      model.epsilon};
  return model.finish(real_tokens);
}

}  // namespace lathe
