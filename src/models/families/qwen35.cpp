// Qwen3.5, 3.6 and 3.8 have gated delta layers in place of three attention layers in four, and gate
// the results of the fourth. The larger ones have routed experts and a gated shared one. Their
// forerunner Qwen3-Next differs only in how it stores a delta layer's matrices.
#include <nlohmann/json.hpp>

#include "models/declare/attention.h"
#include "models/declare/experts.h"
#include "models/declare/gated_delta.h"
#include "models/declare/rope.h"
#include "models/families.h"

namespace lathe {
namespace {

const Conventions kQwen35Conventions{
    .folder_defaults = R"({"head_dim": 256, "max_position_embeddings": 32768,
      "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
      "linear_num_key_heads": 16, "linear_num_value_heads": 32})",
    .folder_norm_offset = 1,
    .rotary_share = 0.25};

template <class FeedForward>
std::unique_ptr<Architecture> describe_hybrid_qwen(Declaration& model, DeltaTensors tensors,
                                                   const FeedForward& feed_forward) {
  const std::vector<bool> recurrent = read_recurrent_layers(model);
  const GatedDelta delta = read_gated_delta(model);
  GroupedAttention attention = read_attention(model);
  attention.is_gated = true;
  if (const Name key{"", "attn_output_gate"}; !model.stated.flag(key).value_or(true)) {
    model.stated.refuse(key, "is false, but this family always gates its attention");
  }
  if (tensors == DeltaTensors::kApart) read_rope_axes(model, attention.rope.value());
  for (const char* prefix : {"mtp.", "model.mtp.", "model.visual."}) {
    model.manifest().spare({"", prefix});
  }

  const auto block_of = [&](const Layer& layer) -> Block {
    const NormWeights norm = layer.norm(kAttentionNorm);
    return {layer.index < recurrent.size() && recurrent[layer.index]
                ? Residual(norm, declare(layer, delta, tensors))
                : Residual(norm, declare(layer, attention, {.head_norms = true})),
            Residual(layer.norm({"post_attention_norm", kFeedForwardNorm.folder}),
                     declare(layer, feed_forward))};
  };
  const std::string head =
      model.manifest().has({"", "model.mtp.fc.weight"}) ? "model.mtp." : "mtp.";
  return model.finish_with_head(block_of, {head + "layers.0.", head, "pre_fc_norm_embedding",
                                           "pre_fc_norm_hidden", "fc", "norm"});
}

ExpertSettings read_hybrid_qwen_experts(Declaration& model) {
  const Settings& stated = model.stated;
  check_activation(stated, Activation::kSilu);
  constexpr std::string_view kProblem =
      "leaves some layers without experts, which lathe does not run";
  if (const Name key{"", "decoder_sparse_step"}; stated.count(key).value_or(1) != 1)
    stated.refuse(key, kProblem);
  if (const Name key{"", "mlp_only_layers"}; !stated.value(key).empty())
    stated.refuse(key, kProblem);
  return read_experts(model, {.router = {.normalises = true}, .gates_shared = true});
}

}  // namespace

std::unique_ptr<Architecture> describe_qwen35(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, kQwen35Conventions);
  return describe_hybrid_qwen(model, DeltaTensors::kApart, read_feed_forward(model));
}

std::unique_ptr<Architecture> describe_qwen35_moe(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, kQwen35Conventions);
  const ExpertSettings experts = read_hybrid_qwen_experts(model);
  if (!experts.router.normalises) {
    model.stated.refuse({"expert_weights_norm", "norm_topk_prob"},
                        "is false, but this family always normalises its experts' weights");
  }
  return describe_hybrid_qwen(model, DeltaTensors::kApart, experts);
}

std::unique_ptr<Architecture> describe_qwen3_next(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, kQwen35Conventions);
  const ExpertSettings experts = read_hybrid_qwen_experts(model);
  if (!experts.router.normalises) model.mark_unread_elsewhere("norm_topk_prob");
  return describe_hybrid_qwen(model, DeltaTensors::kByKeyHead, experts);
}

}  // namespace lathe
