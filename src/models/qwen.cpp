// Qwen2 and 2.5 add biases to queries, keys and values. Qwen3 normalises each head instead, and
// Qwen3-MoE has routed experts in every layer.
#include "models/decoder.h"
#include "models/families.h"

namespace lathe {
namespace {

// Published models have no window. Where a config turns one on, it is for the upper layers.
std::function<size_t(size_t)> qwen_windows(const Settings& settings) {
  const bool used = settings.flag({"", "use_sliding_window"}).value_or(false);
  const Name key{"", "sliding_window"};
  const size_t window = used ? settings.count(key).value_or(settings.mentions(key) ? 0 : 4096) : 0;
  const size_t first = settings.count({"", "max_window_layers"}, 0).value_or(28);
  return [window, first, kinds = settings.texts({"", "layer_types"})](size_t layer) {
    const bool slides = layer < kinds.size() ? kinds[layer] == "sliding_attention" : layer >= first;
    return slides ? window : 0;
  };
}

}  // namespace

std::unique_ptr<Architecture> describe_qwen2(const Checkpoint& checkpoint) {
  return describe_decoder(checkpoint,
                          {.qkv_bias = true, .window = qwen_windows(Settings(checkpoint))});
}

std::unique_ptr<Architecture> describe_qwen3(const Checkpoint& checkpoint) {
  return describe_decoder(checkpoint, {.folder_defaults = R"({"head_dim": 128})",
                                       .qk_norm = true,
                                       .window = qwen_windows(Settings(checkpoint))});
}

std::unique_ptr<Architecture> describe_qwen3_moe(const Checkpoint& checkpoint) {
  const Settings settings(checkpoint);
  // Unlike Qwen3's, a window is for every layer. A GGUF's weights are normalised unless it says
  // not.
  const bool slides = settings.flag({"", "use_sliding_window"}).value_or(false);
  const size_t window = slides ? settings.count({"", "sliding_window"}).value_or(4096) : 0;
  return describe_decoder(
      checkpoint, {.qk_norm = true,
                   .window = [window](size_t /*layer*/) { return window; },
                   .experts = ExpertSettings{.router = {.normalises = settings.from_gguf()}}});
}

}  // namespace lathe
