// DeepSeek V3 and the models that took its block: Kimi K2, GLM-4.7-Flash and GLM-5. It has latent
// attention and routed experts. In V3.2 and GLM-5 an index picks the positions that attention sees,
// and most of GLM's layers reuse an earlier one's picks.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/declare/experts.h"
#include "models/declare/latent_attention.h"
#include "models/families.h"

namespace lathe {
namespace deepseek {
namespace {

// What a member's class in transformers assumes, and how it reads its index.
struct Member {
  float scale = 2.5F;
  size_t dense_layers = 3;
  size_t groups = 1;
  size_t chosen_groups = 1;
  std::vector<bool> (*read_index)(Declaration& model, LatentAttention& attention) = nullptr;
};

// For what the early GGUFs of a model leave out.
RouterSettings usual_gguf_router(Declaration& model) {
  using enum RouterSettings::Gating;
  // Only sigmoid routers have a bias. Before a download, the tensors are unknown.
  const std::vector<Tensor>& tensors = model.manifest().checkpoint().tensors();
  const auto is_bias = [](const Tensor& tensor) {
    return tensor.name.ends_with("exp_probs_b.bias");
  };
  const bool biased = tensors.empty() || std::any_of(tensors.begin(), tensors.end(), is_bias);
  // DeepSeek's own models had groups before GGUF had keys for them.
  const size_t experts = model.stated.count({"expert_count", ""}).value_or(0);
  const size_t vocabulary = model.dimensions().vocabulary;
  const bool is_v2 = experts == 160 && vocabulary == 102400;
  const bool is_v3 = experts == 256 && vocabulary == 129280;
  if (is_v2) return {.gating = kSoftmax, .groups = 8, .chosen_groups = 3};
  if (is_v3) return {.gating = kSigmoid, .groups = 8, .chosen_groups = 4};
  return {.gating = biased ? kSigmoid : kSoftmax};
}

ExpertSettings usual_experts(Declaration& model, const Member& member) {
  if (model.stated.from_gguf()) return {.router = usual_gguf_router(model)};
  return {.router = {.gating = RouterSettings::Gating::kSigmoid,
                     .normalises = true,
                     .scale = member.scale,
                     .groups = member.groups,
                     .chosen_groups = member.chosen_groups},
          .shared = 1,
          .dense_layers = member.dense_layers};
}

std::unique_ptr<Architecture> describe_member(const Checkpoint& checkpoint, const Member& member) {
  Declaration model(checkpoint);
  // transformers ignores these, but the publishers' own code does not.
  model.require_values(
      {{"scoring_func", "sigmoid"}, {"topk_method", "noaux_tc"}, {"moe_layer_freq", 1}});
  LatentAttention attention = read_latent_attention(model);
  const std::vector<bool> has_index = member.read_index != nullptr
                                          ? member.read_index(model, attention)
                                          : std::vector<bool>(model.dimensions().layers);
  const GatedFeedForward dense = read_feed_forward(model);
  const ExpertSettings experts = read_experts(model, usual_experts(model, member));

  return model.finish_with_head([&](const Layer& layer) -> Block {
    // A prediction head picks for itself, if any layer does.
    const bool picks = has_index[layer.index < has_index.size() ? layer.index : 0];
    return {{layer.norm(kAttentionNorm), declare(layer, attention, picks)},
            dense_or_experts(layer, dense, experts)};
  });
}

}  // namespace
}  // namespace deepseek

std::unique_ptr<Architecture> describe_deepseek_v3(const Checkpoint& checkpoint) {
  return deepseek::describe_member(checkpoint, {.groups = 8, .chosen_groups = 4});
}

std::unique_ptr<Architecture> describe_deepseek_v32(const Checkpoint& checkpoint) {
  return deepseek::describe_member(
      checkpoint, {.groups = 8, .chosen_groups = 4, .read_index = read_unshared_index});
}

std::unique_ptr<Architecture> describe_glm_dsa(const Checkpoint& checkpoint) {
  return deepseek::describe_member(checkpoint, {.read_index = read_index});
}

std::unique_ptr<Architecture> describe_glm_flash(const Checkpoint& checkpoint) {
  return deepseek::describe_member(checkpoint, {.scale = 1.8F, .dense_layers = 1});
}

}  // namespace lathe
