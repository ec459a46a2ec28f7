#include "models/declare/summarised_attention.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "models/declare/index.h"
#include "models/declare/rope.h"

namespace lathe {
namespace {

// A GGUF tells the two kinds of summaries apart by these alone.
constexpr size_t kIndexedRatio = 4;
constexpr size_t kWholeRatio = 128;

// Null for a kind that is not known.
Json ratio_of_layer(const Json& kind) {
  if (kind == 0 || kind == "sliding_attention") return 0;
  if (kind == kIndexedRatio || kind == "compressed_sparse_attention") return kIndexedRatio;
  if (kind == kWholeRatio || kind == "heavily_compressed_attention") return kWholeRatio;
  return nullptr;
}

// The list may go on for prediction layers.
std::vector<size_t> read_summary_ratios(Declaration& model) {
  const Settings& stated = model.stated;
  for (const auto& [name, ratio] :
       {std::pair{"compress_rates.compressed_sparse_attention", kIndexedRatio},
        {"compress_rates.heavily_compressed_attention", kWholeRatio},
        {"compress_rate_csa", kIndexedRatio},
        {"compress_rate_hca", kWholeRatio}}) {
    if (stated.count({"", name}).value_or(ratio) != ratio)
      stated.refuse({"", name}, fmt::format("must be {}, as in the published models", ratio));
  }
  const Name key = stated.first_stated({"attention.compress_ratios", "layer_types"},
                                       {"attention.compress_ratios", "compress_ratios"});
  const Json kinds = stated.value(key);
  std::vector<size_t> ratios(model.dimensions().layers);
  for (size_t layer = 0; layer < ratios.size(); ++layer) {
    const Json ratio =
        kinds.is_array() && layer < kinds.size() ? ratio_of_layer(kinds[layer]) : Json();
    if (ratio.is_null()) {
      stated.refuse(key, fmt::format("must say of each layer whether it only has a window, or also "
                                     "compresses by {} or by {}",
                                     kIndexedRatio, kWholeRatio));
    }
    ratios[layer] = ratio.get<size_t>();
  }
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.keys.set(key.gguf, std::vector<int32_t>(ratios.begin(), ratios.end()));
  });
  return ratios;
}

// That of layers with only a window, which is never scaled, and that of the others. transformers
// saves an object for each, where the publisher states one scaling and two bases.
std::pair<RopeSettings, RopeSettings> read_two_ropes(Declaration& model, size_t head_size) {
  const Settings& stated = model.stated;
  const bool is_nested = stated.value({"", "rope_parameters.compress"}).is_object();
  RopeSettings scaled =
      read_rope(model, head_size, is_nested ? "rope_parameters.compress" : "rope_parameters");
  if (const Name key{"", "qk_rope_head_dim"};
      !is_nested && stated.count(key) && !stated.positive({"", "partial_rotary_factor"})) {
    scaled.channels = stated.required_count(key, head_size);
    if (scaled.channels % 2 != 0) stated.refuse(key, "must be even");
  }
  const Name magnitude_key{"", is_nested ? "rope_parameters.compress.attention_factor"
                                         : "rope_scaling.attention_factor"};
  if ((is_nested || stated.positive(magnitude_key)) && scaled.magnitude != 1)
    stated.refuse(magnitude_key, "must be 1, as in the published models");
  scaled.magnitude = 1;
  if (const Name key{"", "rope_parameters.main.rope_type"};
      stated.text(key).value_or("default") != "default") {
    stated.refuse(key, "must be \"default\": layers that only have a window are not scaled");
  }

  const Name plain_key{"rope.freq_base",
                       is_nested ? "rope_parameters.main.rope_theta" : "rope_theta"};
  const Name scaled_key{"attention.compress_rope_freq_base", "compress_rope_theta"};
  const RopeSettings plain{scaled.channels, stated.required_positive(plain_key)};
  if (!is_nested) scaled.base = stated.required_positive(scaled_key);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_count({"rope.dimension_count", ""}, plain.channels);
    gguf.set_number(plain_key, plain.base);
    gguf.set_number(scaled_key, scaled.base);
  });
  return {plain, scaled};
}

SummarisedAttention read_summarised_sizes(Declaration& model) {
  const Name groups_key{"attention.output_group_count", "o_groups"};
  SummarisedAttention attention;
  attention.heads = model.keep_count({"attention.head_count", "num_attention_heads"});
  attention.head_size = model.keep_count({"attention.key_length", "head_dim"}, kMaxHeadSize);
  attention.query_rank = model.keep_count({"attention.q_lora_rank", "q_lora_rank"});
  attention.window = model.keep_count({"attention.sliding_window", "sliding_window"});
  attention.output_groups = model.keep_count(groups_key);
  attention.output_rank = model.keep_count({"attention.output_lora_rank", "o_lora_rank"});
  model.keep_count({"attention.head_count_kv", "num_key_value_heads"}, 1);
  if (attention.heads % attention.output_groups != 0)
    model.stated.refuse(groups_key, fmt::format("must divide the {} heads", attention.heads));
  model.keep_in_gguf([size = attention.head_size](GgufSettings& gguf) {
    gguf.set_count({"attention.value_length", ""}, size);
  });
  return attention;
}

void declare_compressor(const Layer& layer, const Name& prefix, Compressor& compressor) {
  const size_t width = layer.model.dimensions().width;
  compressor.values = layer.linear(prefix + Name{"kv", "wkv"}, compressor.projected(), width);
  compressor.logits = layer.linear(prefix + Name{"gate", "wgate"}, compressor.projected(), width);
  compressor.biases =
      layer.model.manifest().require_floats(layer.full_name(prefix + Name{"ape.weight", "ape"}),
                                            {compressor.ratio, compressor.projected()});
  compressor.norm = layer.norm(prefix + Name{"norm", "norm"}, compressor.width);
}

}  // namespace

std::vector<SummarisedAttention> read_summarised_attention(Declaration& model) {
  SummarisedAttention common = read_summarised_sizes(model);
  const std::pair<RopeSettings, RopeSettings> ropes = read_two_ropes(model, common.head_size);
  const Index index = read_index_sizes(model, {"index_n_heads", "index_head_dim", "index_topk"},
                                       ropes.first.channels, kMaxHeadSize);
  common.costed_positions = index.budget * kIndexedRatio;
  const std::vector<size_t> ratios = read_summary_ratios(model);
  std::vector<SummarisedAttention> layers(ratios.size(), common);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    SummarisedAttention& own = layers[layer];
    const size_t ratio = ratios[layer];
    own.rope = ratio == 0 ? ropes.first : ropes.second;
    if (ratio != 0) own.compressor = Compressor{ratio, own.head_size, ratio == kIndexedRatio};
    if (ratio == kIndexedRatio)
      own.index = {index.heads, index.budget, {ratio, index.width, /*overlaps=*/true}};
  }
  return layers;
}

SummarisedAttention declare(const Layer& layer, SummarisedAttention attention) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  const size_t size = attention.head_size;
  const size_t rank = attention.query_rank;
  const size_t reduced = attention.output_groups * attention.output_rank;
  attention.query_down = layer.linear({"attn_q_a", "attn.wq_a"}, rank, width);
  attention.query_norm = layer.norm({"attn_q_a_norm", "attn.q_norm"}, rank);
  attention.query = layer.linear({"attn_q_b", "attn.wq_b"}, attention.heads * size, rank);
  attention.head_norm = fixed_norm(size, layer.model.epsilon);
  attention.row = layer.linear({"attn_kv", "attn.wkv"}, size, width);
  // transformers saves it under another name than the publisher does.
  const bool is_resaved = manifest.has(layer.full_name({"", "attn.norm.weight"}));
  attention.row_norm =
      layer.norm({"attn_kv_a_norm", is_resaved ? "attn.norm" : "attn.kv_norm"}, size);
  attention.sinks =
      manifest.require(layer.full_name({"attn_sinks.weight", "attn.attn_sink"}), {attention.heads});
  attention.output_down = layer.linear({"attn_output_a", "attn.wo_a"}, reduced,
                                       attention.heads / attention.output_groups * size);
  attention.output = layer.linear({"attn_output_b", "attn.wo_b"}, width, reduced);
  if (attention.compressor)
    declare_compressor(layer, {"attn_compressor_", "attn.compressor."}, *attention.compressor);
  if (!attention.index) return attention;
  SummarisedAttention::Picker& index = *attention.index;
  declare_compressor(layer, {"indexer_compressor_", "attn.indexer.compressor."}, index.keys);
  index.query =
      layer.linear({"indexer.attn_q_b", "attn.indexer.wq_b"}, index.heads * index.keys.width, rank);
  index.head_weights =
      layer.linear({"indexer.proj", "attn.indexer.weights_proj"}, index.heads, width);
  return attention;
}

}  // namespace lathe
