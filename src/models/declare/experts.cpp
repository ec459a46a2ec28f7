#include "models/declare/experts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lathe {
namespace {

using Gating = RouterSettings::Gating;

const Name kExpertsKey{"expert_count", "n_routed_experts"};
const Name kChosenKey{"expert_used_count", "num_experts_per_tok"};
const Name kExpertWidthKey{"expert_feed_forward_length", "moe_intermediate_size"};
const Name kSharedKey{"expert_shared_count", "n_shared_experts"};
const Name kSharedWidthKey{"expert_shared_feed_forward_length", "shared_expert_intermediate_size"};
const Name kDenseLayersKey{"leading_dense_block_count", "first_k_dense_replace"};
const Name kExpertScaleKey{"expert_weights_scale", "routed_scaling_factor"};
const Name kNormalisesKey{"expert_weights_norm", "norm_topk_prob"};
const Name kGatingKey{"expert_gating_func", ""};
const Name kGroupsKey{"expert_group_count", "n_group"};
const Name kUsedGroupsKey{"expert_group_used_count", "topk_group"};

// As a GGUF numbers each `Gating`.
constexpr std::array<size_t, 3> kGatingCodes{1, 2, 4};

Gating read_gating(const Settings& stated, Gating usual) {
  const size_t code = stated.count(kGatingKey, 0).value_or(0);
  if (code == 0) return usual;
  const auto* found = std::find(kGatingCodes.begin(), kGatingCodes.end(), code);
  if (found == kGatingCodes.end())
    stated.refuse(kGatingKey, "must be 1 for softmax or 2 for sigmoid, or 4 for sqrt(softplus)");
  return static_cast<Gating>(found - kGatingCodes.begin());
}

// Families and versions of transformers differ in the name.
size_t read_expert_count(const Settings& stated) {
  for (const char* key : {"num_experts", "num_local_experts"}) {
    if (const std::optional<size_t> count = stated.count({"", key})) return *count;
  }
  return stated.required_count(kExpertsKey);
}

size_t read_dense_layers(const Settings& stated, size_t usual) {
  const Name key{"", "mlp_layer_types"};
  const std::vector<std::string> kinds = stated.texts(key);
  if (kinds.empty()) return stated.count(kDenseLayersKey, 0).value_or(usual);
  const auto first_sparse = std::find_if(kinds.begin(), kinds.end(),
                                         [](const std::string& kind) { return kind != "dense"; });
  if (std::find(first_sparse, kinds.end(), "dense") != kinds.end()) {
    stated.refuse(key, "has a dense layer after one with experts, which lathe does not run");
  }
  return first_sparse - kinds.begin();
}

// `router` has its other settings already, and the family's groups.
void read_groups(const Settings& stated, RouterSettings& router) {
  const size_t groups = stated.count(kGroupsKey, 0).value_or(router.groups);
  const size_t chosen =
      std::max<size_t>(stated.count(kUsedGroupsKey, 0).value_or(router.chosen_groups), 1);
  router.groups = router.chosen_groups = 1;
  if (groups <= chosen) return;
  if (router.gating != Gating::kSigmoid) {
    stated.refuse(kGroupsKey,
                  "limits a softmax router to some groups of experts, as in DeepSeek-V2, but lathe "
                  "does so only with a sigmoid router");
  }
  const size_t size = router.experts / groups;
  if (router.experts % groups != 0 || size < 2 || chosen * size < router.chosen) {
    stated.refuse(kGroupsKey,
                  fmt::format("must divide the {} experts into equal groups of two or more, and "
                              "the groups that a token uses must hold its {} experts",
                              router.experts, router.chosen));
  }
  router.groups = groups;
  router.chosen_groups = chosen;
}

void write_experts(const ExpertSettings& settings, GgufSettings& gguf) {
  const RouterSettings& router = settings.router;
  gguf.set_count(kExpertsKey, router.experts);
  gguf.set_count(kChosenKey, router.chosen);
  gguf.set_count(kGroupsKey, router.groups);
  gguf.set_count(kUsedGroupsKey, router.chosen_groups);
  gguf.set_count(kGatingKey, kGatingCodes.at(static_cast<size_t>(router.gating)));
  gguf.set_flag(kNormalisesKey, router.normalises);
  gguf.set_number(kExpertScaleKey, router.scale);
  gguf.set_count(kExpertWidthKey, settings.hidden);
  if (settings.gates_shared) {
    gguf.set_count(kSharedWidthKey, settings.shared_hidden);
  } else {
    gguf.set_count(kSharedKey, settings.shared);
  }
  gguf.set_count(kDenseLayersKey, settings.dense_layers);
}

ExpertWeights declare_routed(const Layer& layer, const ExpertSettings& settings) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  const size_t count = settings.router.experts;
  const size_t hidden = settings.hidden;
  const float share = static_cast<float>(settings.router.chosen) / count;

  ExpertWeights weights = declare_router(layer, settings);
  const Name gate = layer.full_name({"ffn_gate_exps.weight", "mlp.experts.{}.gate_proj.weight"});
  const Name up = layer.full_name({"ffn_up_exps.weight", "mlp.experts.{}.up_proj.weight"});
  Name down = layer.full_name({"ffn_down_exps.weight", "mlp.experts.{}.down_proj.weight"});
  if (const Name fused = layer.full_name({"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"});
      manifest.has(fused)) {
    down.folder = layer.full_name({"", "mlp.experts.down_proj"}).folder;
    auto pair = manifest.require_stack_pair(fused, {count, 2 * hidden, width},
                                            {{{gate.gguf, hidden}, {up.gguf, hidden}}}, share);
    weights.gate = std::move(pair[0]);
    weights.up = std::move(pair[1]);
  } else {
    weights.gate = manifest.require_stack(gate, count, hidden, width, share);
    weights.up = manifest.require_stack(up, count, hidden, width, share);
  }
  weights.down = manifest.require_stack(down, count, width, hidden, share);
  return weights;
}

}  // namespace

ExpertSettings read_experts(Declaration& model, ExpertSettings usual) {
  const Settings& stated = model.stated;
  ExpertSettings settings = usual;
  RouterSettings& router = settings.router;
  router.experts = read_expert_count(stated);
  router.chosen = stated.required_count(kChosenKey);
  if (router.chosen > router.experts) {
    stated.refuse(kChosenKey, fmt::format("is more than the {} experts", router.experts));
  }
  router.gating = read_gating(stated, router.gating);
  read_groups(stated, router);
  router.normalises = stated.flag(kNormalisesKey).value_or(router.normalises);
  router.scale = stated.positive(kExpertScaleKey).value_or(router.scale);
  if (usual.hidden == 0) settings.hidden = stated.required_count(kExpertWidthKey);
  settings.shared = stated.count(kSharedKey, 0).value_or(usual.shared);
  settings.shared_hidden = usual.gates_shared ? stated.required_count(kSharedWidthKey)
                                              : settings.shared * settings.hidden;
  settings.dense_layers = read_dense_layers(stated, usual.dense_layers);
  model.keep_in_gguf([settings](GgufSettings& gguf) { write_experts(settings, gguf); });
  return settings;
}

// A GGUF has one for each layer's routed experts, and one for its other feed-forward.
float read_swiglu_limit(Declaration& model) {
  const Name routed{"swiglu_clamp_exp", "swiglu_limit"};
  const Name others{"swiglu_clamp_shexp", ""};
  std::optional<float> limit;
  for (const Name& key : {routed, others}) {
    for (const Json& value : model.stated.value(key)) {
      if (!value.is_number() || !(value > 0) ||
          value.get<float>() != limit.value_or(value.get<float>()))
        model.stated.refuse(key, "must be one positive number for all feed-forwards");
      limit = value.get<float>();
    }
  }
  if (!limit) return INFINITY;
  const std::vector<float> limits(model.dimensions().layers, *limit);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.keys.set(routed.gguf, limits);
    gguf.keys.set(others.gguf, limits);
  });
  return *limit;
}

Weight declare_expert_table(const Layer& layer, const RouterSettings& router) {
  Manifest& manifest = layer.model.manifest();
  const Name name = layer.full_name({"ffn_gate_tid2eid.weight", "mlp.gate.tid2eid"});
  Weight table = manifest.require(name, {layer.model.dimensions().vocabulary, router.chosen});
  manifest.look_up_only(name);
  return table;
}

ExpertWeights declare_router(const Layer& layer, const ExpertSettings& settings) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  const size_t count = settings.router.experts;
  ExpertWeights weights;
  weights.router = settings.router;
  weights.activation = settings.activation;
  weights.router_matrix = manifest.require_floats(
      layer.full_name({"ffn_gate_inp.weight", "mlp.gate.weight"}), {count, width});
  weights.router_bias = manifest.optional(
      layer.full_name({"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"}), {count});
  return weights;
}

MixtureOfExperts declare(const Layer& layer, const ExpertSettings& settings) {
  MixtureOfExperts mixture;
  mixture.routed = declare_routed(layer, settings);
  GatedFeedForward shared;
  shared.activation = settings.activation;
  shared.hidden = settings.shared_hidden;
  if (shared.hidden == 0) return mixture;
  mixture.shared = declare(
      layer, shared, {"_shexp", settings.gates_shared ? "shared_expert." : "shared_experts."});
  if (!settings.gates_shared) return mixture;
  Manifest& manifest = layer.model.manifest();
  mixture.shared_gate.matrix = manifest.require_floats(
      (layer.prefix + Name{"ffn_gate_inp_shexp", "mlp.shared_expert_gate"}).weight(),
      {1, layer.model.dimensions().width});
  return mixture;
}

Residual dense_or_experts(const Layer& layer, const GatedFeedForward& dense,
                          const ExpertSettings& experts) {
  const NormWeights norm = layer.norm(kFeedForwardNorm);
  if (layer.index < experts.dense_layers) return {norm, declare(layer, dense)};
  return {norm, declare(layer, experts)};
}

}  // namespace lathe
