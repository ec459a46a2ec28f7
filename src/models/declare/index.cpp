#include "models/declare/index.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace lathe {
namespace {

const Name kRatiosKey{"attention.compress_ratios", "indexer_compress_ratio"};

// A GGUF has one for each layer, and 0 for those that do not attend.
size_t read_compression_ratio(const Settings& stated, const std::vector<bool>& attends) {
  const Json ratios = stated.value(kRatiosKey);
  if (!ratios.is_array()) return stated.required_count(kRatiosKey);
  Json ratio;
  for (size_t layer = 0; layer < attends.size(); ++layer) {
    if (!attends[layer]) continue;
    if (layer >= ratios.size() || !ratios[layer].is_number_integer() ||
        (!ratio.is_null() && ratios[layer] != ratio)) {
      stated.refuse(kRatiosKey, "must have the same whole number for every attention layer");
    }
    ratio = ratios[layer];
  }
  return ratio.is_null() ? 1 : ratio.get<size_t>();
}

}  // namespace

Index read_index_sizes(Declaration& model, const IndexKeys& keys, size_t rotary,
                       size_t most_width) {
  const Name width{"attention.indexer.key_length", keys.width};
  Index index{model.keep_count({"attention.indexer.head_count", keys.heads}),
              model.keep_count(width), model.keep_count({"attention.indexer.top_k", keys.budget})};
  if (index.width < rotary || index.width > most_width) {
    model.stated.refuse(
        width, fmt::format("must be from {} to {}", std::max<size_t>(rotary, 1), most_width));
  }
  return index;
}

void set_index_group(Index& index, size_t group, const Settings& stated, const Name& key) {
  if (group < 2 || kPagePositions % group != 0 || index.budget % group != 0) {
    stated.refuse(key, fmt::format("is {}, but lathe pools a power of two from 2 to {} keys, which "
                                   "must divide the {} positions that the index picks",
                                   group, kPagePositions, index.budget));
  }
  index.group = group;
}

Index read_averaging_index(Declaration& model, const GroupedAttention& attention,
                           const std::vector<bool>& attends) {
  const Settings& stated = model.stated;
  Index index = read_index_sizes(model, {"indexer_n_heads", "indexer_head_dim", "indexer_budget"},
                                 attention.rope ? attention.rope->channels : 0, kMaxHeadSize);
  if (const Name key{"", "indexer_kv_heads"}; stated.count(key).value_or(1) != 1)
    stated.refuse(key, "must be 1: all heads of the index share one key");
  set_index_group(index, read_compression_ratio(stated, attends), stated, kRatiosKey);
  model.keep_in_gguf([attends, group = index.group](GgufSettings& gguf) {
    std::vector<int32_t> ratios(attends.begin(), attends.end());
    ratios.resize(ratios.size() + gguf.prediction_layers, 1);
    for (int32_t& ratio : ratios) ratio *= group;
    gguf.keys.set(kRatiosKey.gguf, ratios);
  });
  return index;
}

IndexedAttention add_averaging_index(const Layer& layer, GroupedAttention attention, Index index) {
  const Layer own{layer.model, layer.index, layer.prefix + Name{"indexer.", "self_attn.indexer."}};
  Manifest& manifest = layer.model.manifest();
  const size_t queries = index.heads * index.width;
  // A folder has both in one matrix. They stay floats, since rounding would change the picks.
  const auto projection = [&](const char* gguf_name, size_t first, size_t rows) -> LinearWeights {
    return {manifest.require_floats(
        (own.prefix + Name{gguf_name, "index_qk_proj"}).weight(),
        {rows, layer.model.dimensions().width},
        {.folder = {.rows = Order::slice(first, rows), .tensor_rows = queries + index.width}})};
  };
  index.query = projection("q_proj", 0, queries);
  index.key = projection("k_proj", queries, index.width);
  index.query_norm = own.norm({"q_norm", "q_layernorm"}, index.width);
  index.key_norm = own.norm({"k_norm", "k_layernorm"}, index.width);
  return {std::move(attention), std::move(index)};
}

}  // namespace lathe
