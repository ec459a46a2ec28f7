// Nomic's BERT has RoPE in place of learned positions, a gated feed-forward, and no biases.
#include <algorithm>
#include <array>

#include "base/json_members.h"
#include "models/declare/attention.h"
#include "models/declare/encoder_ends.h"
#include "models/declare/feed_forward.h"
#include "models/families.h"
#include "parts/renormalise.h"

namespace lathe {
namespace nomic_bert {
namespace {

constexpr std::array kSpellings{Respelling{"gate_proj", "fc12"}, Respelling{"up_proj", "fc11"},
                                Respelling{"down_proj", "fc2"}};

// Older configs have only the names of Nomic's own code.
std::string folder_defaults(const Json& config) {
  struct Setting {
    const char* key;
    const char* older;
    double usual;
  };
  Json defaults;
  for (const auto& [key, older, usual] :
       {Setting{"hidden_size", "n_embd", 768},
        {"num_hidden_layers", "n_layer", 12},
        {"num_attention_heads", "n_head", 12},
        {"intermediate_size", "n_inner", 3072},
        {"max_position_embeddings", "max_trained_positions", 2048},
        {"layer_norm_eps", "layer_norm_epsilon", 1e-12},
        {"rope_theta", "rotary_emb_base", 1000}}) {
    const Json& stated = member_of(config, older);
    defaults[key] = stated.is_null() ? Json(usual) : stated;
  }
  return dump_json(defaults);
}

GroupedAttention declare_fused(const Layer& layer, GroupedAttention attention) {
  const size_t width = layer.model.dimensions().width;
  const size_t queries = attention.shape.query_width();
  const size_t keys = attention.shape.kv_width();
  const LinearWeights all = layer.linear({"attn_qkv", "attn.Wqkv"}, queries + 2 * keys, width);
  attention.query = all.pick(Order::slice(0, queries));
  attention.key = all.pick(Order::slice(queries, keys));
  attention.value = all.pick(Order::slice(queries + keys, keys));
  attention.output = layer.linear({"attn_output", "attn.out_proj"}, width, queries);
  return attention;
}

}  // namespace
}  // namespace nomic_bert

std::unique_ptr<Architecture> describe_nomic_bert(const Checkpoint& checkpoint) {
  const std::string defaults = nomic_bert::folder_defaults(checkpoint.config());
  Conventions conventions = encoder_conventions(checkpoint);
  conventions.folder_defaults = defaults;
  conventions.folder_spellings = nomic_bert::kSpellings;
  conventions.rope_base = 1000;
  Declaration model(checkpoint, conventions);
  model.make_encoder();
  model.require_values({{"activation_function", "swiglu"},
                        {"prenorm", false},
                        {"parallel_block", false},
                        {"use_rms_norm", false},
                        {"causal", false},
                        {"rotary_emb_fraction", 1},
                        {"rotary_emb_interleaved", false},
                        {"rotary_emb_scale_base", nullptr},
                        {"moe_every_n_layers", 0}},
                       "as it is in nomic-embed-text v1 and v1.5");
  const GroupedAttention attention = read_attention(model);
  const GatedFeedForward feed_forward = read_feed_forward(model);

  for (Layer layer : model.layers()) {
    layer.prefix.folder =
        fmt::format("{}encoder.layers.{}.", encoder_prefix(checkpoint), layer.index);
    model.add_block({
        {{}, nomic_bert::declare_fused(layer, attention)},
        {{}, Renormalise(layer.norm({"attn_output_norm", "norm1"}))},
        {{}, declare(layer, feed_forward)},
        {{}, Renormalise(layer.norm({"layer_output_norm", "norm2"}))},
    });
  }
  declare_encoder_input(model, "emb_ln");
  return model.finish();
}

}  // namespace lathe
