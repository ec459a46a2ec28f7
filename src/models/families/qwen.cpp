// Qwen2 and 2.5 add biases to queries, keys and values. Qwen3 normalises each head instead, and
// Qwen3-MoE has routed experts in every layer.
#include "models/declare/attention.h"
#include "models/declare/experts.h"
#include "models/declare/windows.h"
#include "models/families.h"

namespace lathe {
namespace {

// Published models have no window. Where a config turns one on, it is for the layers from `first`.
std::vector<size_t> read_qwen_windows(Declaration& model, size_t first) {
  const Settings& stated = model.stated;
  const Name key{"", "sliding_window"};
  const bool is_used = stated.flag({"", "use_sliding_window"}).value_or(false);
  const size_t size = is_used ? stated.count(key).value_or(stated.mentions(key) ? 0 : 4096) : 0;
  const std::vector<std::string> kinds = stated.texts({"", "layer_types"});
  std::vector<size_t> windows;
  for (size_t layer = 0; layer < model.dimensions().layers; ++layer) {
    const bool slides = layer < kinds.size() ? kinds[layer] == "sliding_attention" : layer >= first;
    windows.push_back(slides ? size : 0);
  }
  keep_windows(model, windows);
  return windows;
}

std::unique_ptr<Architecture> describe_dense_qwen(Declaration model, AttentionTensors tensors) {
  GroupedAttention attention = read_attention(model);
  const std::vector<size_t> windows =
      read_qwen_windows(model, model.stated.count({"", "max_window_layers"}, 0).value_or(28));
  const GatedFeedForward feed_forward = read_feed_forward(model);

  for (const Layer& layer : model.layers()) {
    attention.window = windows[layer.index];
    model.add_block({{layer.norm(kAttentionNorm), declare(layer, attention, tensors)},
                     {layer.norm(kFeedForwardNorm), declare(layer, feed_forward)}});
  }
  return model.finish();
}

}  // namespace

std::unique_ptr<Architecture> describe_qwen2(const Checkpoint& checkpoint) {
  return describe_dense_qwen(Declaration(checkpoint), {.qkv_bias = true});
}

std::unique_ptr<Architecture> describe_qwen3(const Checkpoint& checkpoint) {
  return describe_dense_qwen(Declaration(checkpoint, {.folder_defaults = R"({"head_dim": 128})"}),
                             {.head_norms = true});
}

std::unique_ptr<Architecture> describe_qwen3_moe(const Checkpoint& checkpoint) {
  Declaration model(checkpoint);
  GroupedAttention attention = read_attention(model);
  const std::vector<size_t> windows = read_qwen_windows(model, /*first=*/0);
  const GatedFeedForward dense = read_feed_forward(model);
  // A GGUF's weights are normalised unless it says not.
  const ExpertSettings experts =
      read_experts(model, {.router = {.normalises = model.stated.from_gguf()}});

  for (const Layer& layer : model.layers()) {
    attention.window = windows[layer.index];
    model.add_block({{layer.norm(kAttentionNorm), declare(layer, attention, {.head_norms = true})},
                     dense_or_experts(layer, dense, experts)});
  }
  return model.finish();
}

}  // namespace lathe
