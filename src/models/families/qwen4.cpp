// Qwen4 and Qwen3.8-Flash-Next are Qwen3.5 with four residual streams, whose connections replace
// the blocks' norms and the final one. Their attention is sparse, and those with experts add hashed
// n-grams to the streams at one layer.
#include <fmt/format.h>

#include "models/declare/attention.h"
#include "models/declare/connections.h"
#include "models/declare/experts.h"
#include "models/declare/gated_delta.h"
#include "models/declare/index.h"
#include "models/declare/ngram_memory.h"
#include "models/declare/rope.h"
#include "models/families.h"

namespace lathe {
namespace {

const Conventions kQwen4Conventions{
    .folder_defaults = R"({"head_dim": 256, "max_position_embeddings": 32768,
      "partial_rotary_factor": 1, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
      "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
      "hc_count": 4, "hc_lowrank": 320, "indexer_head_dim": 256, "indexer_budget": 2048,
      "indexer_compress_ratio": 4, "ngram_size": 3, "heads_per_ngram": 8,
      "ple_conv_kernel_size": 4})",
    .folder_norm_offset = 1,
    .rotary_share = 0.25,
    .final_norm = {}};

// A folder that names none has SiLU. llama.cpp has no key for it, and always takes the sigmoid.
DeltaShape::Gate read_output_gate(Declaration& model) {
  const Name key{"ssm.output_gate_type", "output_gate_type"};
  const std::string name =
      model.stated.text(key).value_or(model.stated.from_gguf() ? "sigmoid" : "silu");
  if (name == "sigmoid") return DeltaShape::Gate::kSigmoid;
  if (name != "silu")
    model.stated.refuse(key, fmt::format("is \"{:.40}\", but must be sigmoid or silu", name));
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_text(key, name);
    gguf.unread_elsewhere.push_back(key.folder);
  });
  return DeltaShape::Gate::kSilu;
}

template <class FeedForward>
std::unique_ptr<Architecture> describe_qwen4_with(Declaration& model,
                                                  const FeedForward& feed_forward) {
  std::vector<bool> attends = read_recurrent_layers(model, "indexed_attention");
  attends.flip();
  const GatedDelta delta = read_gated_delta(model, read_output_gate(model));
  GroupedAttention attention = read_attention(model);
  attention.is_gated = true;
  read_rope_axes(model, attention.rope.value());
  const Index index = read_averaging_index(model, attention, attends);
  const GatedConnection streams = read_gated_streams(model);
  const std::optional<NgramSettings> ngrams = read_ngram_memory(model);
  for (const char* prefix : {"mtp.", "model.visual."}) model.manifest().spare({"", prefix});

  const auto mixer = [&](const Layer& layer) -> Residual {
    if (layer.index < attends.size() && !attends[layer.index]) return {{}, declare(layer, delta)};
    return {{}, add_averaging_index(layer, declare(layer, attention, {.head_norms = true}), index)};
  };
  const auto block_of = [&](const Layer& layer) {
    const Residual first = mixer(layer);
    Block block = connect(layer, streams, first, {{}, declare(layer, feed_forward)});
    if (ngrams && ngrams->layer == layer.index)
      block.insert(block.begin(), Residual({}, declare(layer, *ngrams)));
    return block;
  };
  if (!holds_only_a_head(model.manifest().checkpoint())) declare_last_mix(model, streams);
  return model.finish_with_head(block_of,
                                {"mtp.layers.0.", "mtp.", "pre_fc_norm_embedding",
                                 "pre_fc_norm_hidden", "fc_embedding", "", "fc_hidden"},
                                [&](const Layer& head) { return declare_head_mix(head, streams); });
}

}  // namespace

std::unique_ptr<Architecture> describe_qwen4(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, kQwen4Conventions);
  return describe_qwen4_with(model, read_feed_forward(model));
}

std::unique_ptr<Architecture> describe_qwen4_moe(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, kQwen4Conventions);
  check_activation(model.stated, Activation::kSilu);
  const ExpertSettings experts =
      read_experts(model, {.router = {.normalises = true}, .gates_shared = true});
  if (!experts.router.normalises) model.mark_unread_elsewhere("norm_topk_prob");
  return describe_qwen4_with(model, experts);
}

}  // namespace lathe
