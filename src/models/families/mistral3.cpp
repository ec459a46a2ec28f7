// The text model of Mistral Small 3.1 and 3.2, Ministral 3 and Devstral. It is a Llama whose
// queries may grow with their position, and whose YaRN may leave the magnitude of queries and keys
// alone.
#include "models/declare/attention.h"
#include "models/declare/feed_forward.h"
#include "models/declare/rope.h"
#include "models/declare/windows.h"
#include "models/families.h"

namespace lathe {
namespace mistral3 {
namespace {

constexpr std::string_view kFolderDefaults = R"({
    "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 34,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128,
    "max_position_embeddings": 262144, "rms_norm_eps": 1e-5})";

std::optional<GroupedAttention::Temperature> read_temperature(Declaration& model) {
  const Name key{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"};
  const Name period_key{"rope.scaling.original_context_length",
                        "rope_parameters.original_max_position_embeddings"};
  if (!model.stated.positive_unless_zero(key)) return std::nullopt;
  return GroupedAttention::Temperature{model.keep_positive(key), model.keep_count(period_key)};
}

}  // namespace
}  // namespace mistral3

std::unique_ptr<Architecture> describe_mistral3(const Checkpoint& checkpoint) {
  Declaration model(checkpoint,
                    {.folder_defaults = mistral3::kFolderDefaults, .gguf_pairs_rotary_rows = true});
  const Settings& stated = model.stated;
  if (const Name key{"expert_count", ""}; stated.count(key, 0).value_or(0) > 0)
    stated.refuse(key, "marks a model with experts, which lathe does not run in this family");
  stated.required_positive({"rope.freq_base", "rope_parameters.rope_theta"});

  GroupedAttention attention = read_attention(model);
  if (RopeSettings& rope = *attention.rope; rope.scaling == RopeSettings::Scaling::kYarn) {
    // `read_rope` has this from a folder.
    const auto common = stated.positive_unless_zero({"rope.scaling.yarn_log_multiplier", ""});
    if (common) rope.magnitude /= yarn_magnitude(rope.factor, *common);
  }
  // In this family, llama.cpp reads YaRN's betas too.
  model.keep_in_gguf([](GgufSettings& gguf) { gguf.unread_elsewhere.clear(); });
  attention.temperature = mistral3::read_temperature(model);
  const Name window_key{"attention.sliding_window", "sliding_window"};
  attention.window = stated.count(window_key, 0).value_or(0);
  keep_windows(model, std::vector(model.dimensions().layers, attention.window), window_key);
  const GatedFeedForward feed_forward = read_feed_forward(model);

  for (const Layer& layer : model.layers()) {
    model.add_block({{layer.norm(kAttentionNorm), declare(layer, attention)},
                     {layer.norm(kFeedForwardNorm), declare(layer, feed_forward)}});
  }
  return model.finish();
}

}  // namespace lathe
