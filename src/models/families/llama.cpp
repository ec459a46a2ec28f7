// Llama 2 and 3, and their relatives such as Mistral and SmolLM2.
#include "models/declare/attention.h"
#include "models/declare/feed_forward.h"
#include "models/declare/windows.h"
#include "models/families.h"

namespace lathe {

std::unique_ptr<Architecture> describe_llama(const Checkpoint& checkpoint) {
  // transformers leaves these out of a vision model's `text_config` where they are its defaults.
  constexpr std::string_view kLlamaDefaults = R"({
      "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
      "num_attention_heads": 32})";
  const bool is_mistral = checkpoint.architecture() == "mistral";
  Declaration model(checkpoint, {.folder_defaults = is_mistral ? "" : kLlamaDefaults,
                                 .gguf_pairs_rotary_rows = true});
  const Settings& stated = model.stated;
  if (const Name key{"expert_count", "num_local_experts"}; stated.count(key, 0).value_or(0) > 0) {
    stated.refuse(key, "marks a Mixtral model, which lathe does not run");
  }

  GroupedAttention attention = read_attention(model);
  // In transformers, Llama ignores a window, and Mistral has one unless it is set to null.
  const Name window_key{"attention.sliding_window", is_mistral ? "sliding_window" : ""};
  attention.window =
      stated.count(window_key, 0).value_or(is_mistral && !stated.mentions(window_key) ? 4096 : 0);
  keep_windows(model, std::vector(model.dimensions().layers, attention.window), window_key);
  const GatedFeedForward feed_forward = read_feed_forward(model);

  return model.finish_with_head([&](const Layer& layer) -> Block {
    GroupedAttention own = attention;
    if (layer.index == model.dimensions().layers) own.window = 0;
    return {{layer.norm(kAttentionNorm), declare(layer, own)},
            {layer.norm(kFeedForwardNorm), declare(layer, feed_forward)}};
  });
}

}  // namespace lathe
