#include "models/declare/latent_attention.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "base/error.h"
#include "models/declare/attention.h"
#include "models/declare/index.h"
#include "models/declare/rope.h"

namespace lathe {
namespace {

// Of the norms within attention, whatever the config says of the others.
constexpr float kInnerEpsilon = 1e-6F;

const Name kQueryRankKey{"attention.q_lora_rank", "q_lora_rank"};
const Name kRankKey{"attention.kv_lora_rank", "kv_lora_rank"};
const Name kRotaryKey{"rope.dimension_count", "qk_rope_head_dim"};
// Older GGUFs state a head's sizes under the keys that newer ones use for the cache's.
const Name kCachedKeySize{"attention.key_length", ""};
const Name kCachedValueSize{"attention.value_length", "v_head_dim"};
const Name kHeadKeySize{"attention.key_length_mla", ""};
const Name kHeadValueSize{"attention.value_length_mla", ""};

const Name kIndexTypesKey{"attention.indexer.types", "indexer_types"};
const Name kPoolKey{"attention.indexer.kpool", "index_kpool"};
const Name kSeesTailKey{"attention.indexer.kpool_select_tail", "index_kpool_always_select_tail"};

// The first layers have an index, and then every `period`th.
std::vector<bool> periodic_indexes(size_t layers, size_t first, size_t period) {
  std::vector<bool> has_index(layers);
  for (size_t layer = 0; layer < layers; ++layer) {
    has_index[layer] = layer < first || (layer + 1 - first) % period == 0;
  }
  return has_index;
}

// From a list of flags or words, or from a string of their initials.
std::vector<bool> listed_indexes(const Settings& stated, const Name& key) {
  Json kinds = stated.value(key);
  if (kinds.is_string()) {
    const std::string letters = std::exchange(kinds, Json::array());
    for (const char letter : letters) kinds.push_back(std::string(1, letter));
  }
  std::vector<bool> has_index;
  for (const Json& kind : kinds) {
    const std::string word = kind.is_string() ? kind.get<std::string>() : dump_json(kind);
    has_index.push_back(word == "true" || word == "1" || word == "full" || word == "F");
    if (has_index.back() || word == "false" || word == "0" || word == "shared" || word == "S")
      continue;
    stated.refuse(key, "must say of each layer whether its index is full or shared");
  }
  return has_index;
}

// Some weights of a layer's index that no file quantises; none if it has no index.
std::string index_sample(const Checkpoint& checkpoint, size_t layer) {
  constexpr size_t kSampleBytes = 4096;
  std::string sample;
  for (const char* part : {"k_norm.weight", "k_norm.bias", "proj.weight"}) {
    const Tensor* tensor = checkpoint.find(fmt::format("blk.{}.indexer.{}", layer, part));
    if (tensor == nullptr) continue;
    std::string bytes(std::min(tensor->bytes, kSampleBytes), '\0');
    tensor->file->read(tensor->offset, std::as_writable_bytes(std::span(bytes)));
    sample += bytes;
  }
  return sample;
}

// For a GGUF that does not say. A layer that shares has no index, or a copy of an earlier one.
std::vector<bool> stored_indexes(const Checkpoint& checkpoint, const Settings& stated,
                                 size_t layers) {
  std::set<std::string> seen{""};
  std::vector<bool> has_index(layers);
  for (size_t layer = 0; layer < layers; ++layer) {
    has_index[layer] = seen.insert(index_sample(checkpoint, layer)).second || layer == 0;
  }
  // GLM-5.2 shares, whatever its file was padded with. No other has its context and its RoPE.
  const bool is_padded_glm_5_2 = seen.size() > layers &&
                                 stated.count({"context_length", ""}) == size_t{1} << 20 &&
                                 stated.positive({"rope.freq_base", ""}) == 8e6;
  return is_padded_glm_5_2 ? periodic_indexes(layers, 3, 4) : has_index;
}

// Nothing for a GGUF that does not say.
std::optional<std::vector<bool>> stated_indexes(const Settings& stated, size_t layers) {
  const Name key = stated.first_stated(kIndexTypesKey, {"", "index_topk_pattern"});
  if (!stated.value(key).is_null()) {
    std::vector<bool> has_index = listed_indexes(stated, key);
    if (has_index.size() < layers) stated.refuse(key, fmt::format("must cover {} layers", layers));
    has_index.resize(layers);
    return has_index;
  }
  if (stated.from_gguf()) return std::nullopt;
  return periodic_indexes(layers, stated.count({"", "index_skip_topk_offset"}).value_or(2),
                          stated.count({"", "index_topk_freq"}).value_or(1));
}

void make_sparse(Declaration& model, LatentAttention& attention, const std::vector<bool>& has_index,
                 size_t first_attending) {
  if (first_attending < has_index.size() && !has_index[first_attending])
    model.stated.refuse(kIndexTypesKey, "must give the first attention layer its own indexer");
  attention.query_rank = model.stated.required_count(kQueryRankKey);
  attention.index = read_index_sizes(model, {"index_n_heads", "index_head_dim", "index_topk"},
                                     attention.rope.channels, kMaxRowWidth);
  attention.index->pairs_neighbours = true;
  attention.sparsity = LatentAttention::Sparsity{};
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.keys.set(kIndexTypesKey.gguf, has_index); });
}

void declare_pooling(const Layer& layer, Index& index) {
  Manifest& manifest = layer.model.manifest();
  const auto require = [&](const std::string& role, const std::vector<size_t>& shape) {
    return manifest.require_floats(
        layer.prefix + Name{"indexer_compressor_" + role + ".weight",
                            "self_attn.indexer.index_kpool_compress_" + role},
        shape);
  };
  index.pooling_logits.matrix = require("gate", {index.width, layer.model.dimensions().width});
  index.pooling_biases = require("ape", {index.group, index.width});
}

void declare_index(const Layer& layer, const Name& prefix, size_t query_rank, Index& index) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  index.query.matrix = manifest.require(prefix + Name{"attn_q_b.weight", "wq_b.weight"},
                                        {index.heads * index.width, query_rank});
  index.key.matrix =
      manifest.require(prefix + Name{"attn_k.weight", "wk.weight"}, {index.width, width});
  const Name norm = prefix + Name{"k_norm", "k_norm"};
  index.raw_key_norm = {manifest.require(norm.weight(), {index.width}), kInnerEpsilon,
                        manifest.require(norm.bias(), {index.width})};
  index.head_weights.matrix = manifest.require_floats(
      prefix + Name{"proj.weight", "weights_proj.weight"}, {index.heads, width});
  if (index.group > 1) declare_pooling(layer, index);
}

// Folders and older GGUFs have one matrix for both.
void declare_up_projections(const Name& block, Manifest& manifest, LatentAttention& attention) {
  const Name keys = block + Name{"attn_k_b.weight", ""};
  const Name values = block + Name{"attn_v_b.weight", ""};
  const Name both = block + Name{"attn_kv_b.weight", "self_attn.kv_b_proj.weight"};
  if (manifest.has(keys)) {
    attention.key_up =
        manifest.require_stack(keys, attention.heads, attention.rank, attention.plain_size);
    attention.value_up =
        manifest.require_stack(values, attention.heads, attention.value_size, attention.rank);
    manifest.spare(both);
    return;
  }
  auto pair = manifest.require_stack_pair(
      both, {attention.heads * (attention.plain_size + attention.value_size), attention.rank},
      {{{keys.gguf, attention.plain_size, /*transposed=*/true},
        {values.gguf, attention.value_size}}});
  attention.key_up = std::move(pair[0]);
  attention.value_up = std::move(pair[1]);
}

void write_latent_attention(const LatentAttention& attention, GgufSettings& gguf) {
  gguf.set_count(kHeadsKey, attention.heads);
  gguf.set_count(kKvHeadsKey, 1);
  gguf.set_count(kQueryRankKey, attention.query_rank);
  gguf.set_count(kRankKey, attention.rank);
  gguf.set_count(kCachedKeySize, attention.cached_width());
  gguf.set_count(kCachedValueSize, attention.rank);
  gguf.set_count(kHeadKeySize, attention.head_size());
  gguf.set_count(kHeadValueSize, attention.value_size);
}

void require_neighbouring_pairs(const Settings& stated, const Name& key) {
  if (!stated.flag(key).value_or(true))
    stated.refuse(key, "is false, but lathe runs this family only with interleaved RoPE");
}

LatentAttention read_latent_sizes(Declaration& model, size_t rotary, float inner_epsilon) {
  const Settings& stated = model.stated;
  LatentAttention attention;
  attention.query_norm.epsilon = attention.norm.epsilon = inner_epsilon;
  attention.rope.channels = rotary;
  attention.heads = stated.required_count(kHeadsKey);
  attention.query_rank = stated.count(kQueryRankKey, 0).value_or(0);
  attention.rank = stated.required_count(kRankKey);
  const bool is_newer = stated.count(kHeadKeySize).has_value();
  attention.value_size = stated.required_count(is_newer ? kHeadValueSize : kCachedValueSize);
  const size_t head_size = stated.from_gguf()
                               ? stated.required_count(is_newer ? kHeadKeySize : kCachedKeySize)
                               : stated.required_count({"", "qk_nope_head_dim"}) + rotary;
  if (rotary % 2 != 0 || rotary >= head_size) {
    stated.refuse(kRotaryKey,
                  fmt::format("must be even, and less than a head's {} channels", head_size));
  }
  attention.plain_size = head_size - rotary;
  if (attention.rank + rotary > kMaxRowWidth) {
    stated.refuse(kRankKey,
                  fmt::format("and the rotated channels may add up to {} at most", kMaxRowWidth));
  }
  if (const Name key{"", "attention_bias"}; stated.flag(key).value_or(false))
    stated.refuse(key, "is true, but lathe runs latent attention without biases");
  model.keep_in_gguf([attention](GgufSettings& gguf) { write_latent_attention(attention, gguf); });
  return attention;
}

}  // namespace

LatentAttention read_latent_attention(Declaration& model) {
  const Settings& stated = model.stated;
  const size_t rotary = stated.required_count(kRotaryKey);
  LatentAttention attention = read_latent_sizes(model, rotary, kInnerEpsilon);
  require_neighbouring_pairs(stated, {"", "rope_interleave"});
  if (const Name key{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"};
      stated.positive_unless_zero(key)) {
    stated.refuse(key, "is set, but lathe runs latent attention without a temperature");
  }
  attention.rope = read_rope(model, rotary);
  attention.score_factor = read_score_factor(model, attention.rope);
  return attention;
}

LatentAttention read_unrotated_latent_attention(Declaration& model) {
  if (model.stated.count(kRotaryKey, 0).value_or(0) != 0)
    model.stated.refuse(kRotaryKey, "must be 0, since this family has no RoPE");
  model.keep_in_gguf([](GgufSettings& gguf) { gguf.set_count(kRotaryKey, 0); });
  return read_latent_sizes(model, 0, model.epsilon);
}

std::vector<bool> read_index(Declaration& model, LatentAttention& attention) {
  require_neighbouring_pairs(model.stated, {"", "indexer_rope_interleave"});
  const size_t layers = model.dimensions().layers;
  std::optional<std::vector<bool>> has_index = stated_indexes(model.stated, layers);
  if (!has_index) has_index = stored_indexes(model.manifest().checkpoint(), model.stated, layers);
  make_sparse(model, attention, *has_index, 0);
  return *has_index;
}

std::vector<bool> read_unshared_index(Declaration& model, LatentAttention& attention) {
  std::vector<bool> has_index(model.dimensions().layers, true);
  make_sparse(model, attention, has_index, 0);
  attention.index->pairs_neighbours = false;
  return has_index;
}

std::vector<bool> read_pooling_index(Declaration& model, LatentAttention& attention,
                                     const std::vector<bool>& attends) {
  const Settings& stated = model.stated;
  std::vector<bool> has_index =
      stated_indexes(stated, attends.size()).value_or(std::vector<bool>(attends.size(), true));
  make_sparse(model, attention, has_index,
              std::find(attends.begin(), attends.end(), true) - attends.begin());
  // Some early GGUFs have the second spelling.
  const Name key = stated.first_stated(kPoolKey, {"attention.indexer.block_size", ""});
  const size_t group = stated.required_count(key);
  set_index_group(*attention.index, group, stated, key);
  attention.sparsity->group = group;
  if (!stated.flag(kSeesTailKey).value_or(true))
    stated.refuse(kSeesTailKey, "is false, but lathe always attends to the incomplete group");
  model.keep_in_gguf([group](GgufSettings& gguf) {
    gguf.set_count(kPoolKey, group);
    gguf.set_flag(kSeesTailKey, true);
    gguf.set_number({"attention.layer_norm_epsilon", ""}, kInnerEpsilon);
  });
  return has_index;
}

LatentAttention declare(const Layer& layer, LatentAttention attention, bool has_index) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  const auto require = [&](const Name& name, const std::vector<size_t>& shape) {
    return manifest.require((layer.prefix + Name{name.gguf, "self_attn." + name.folder}).weight(),
                            shape);
  };
  const size_t query_width = attention.heads * attention.head_size();
  if (const size_t rank = attention.query_rank; rank == 0) {
    attention.query.matrix = require({"attn_q", "q_proj"}, {query_width, width});
  } else {
    attention.query_down.matrix = require({"attn_q_a", "q_a_proj"}, {rank, width});
    attention.query_norm.gain = require({"attn_q_a_norm", "q_a_layernorm"}, {rank});
    attention.query.matrix = require({"attn_q_b", "q_b_proj"}, {query_width, rank});
  }
  attention.down.matrix =
      require({"attn_kv_a_mqa", "kv_a_proj_with_mqa"}, {attention.cached_width(), width});
  attention.norm.gain = require({"attn_kv_a_norm", "kv_a_layernorm"}, {attention.rank});
  declare_up_projections(layer.prefix, manifest, attention);
  attention.output.matrix =
      require({"attn_output", "o_proj"}, {width, attention.heads * attention.value_size});

  const Name index = layer.prefix + Name{"indexer.", "self_attn.indexer."};
  if (has_index) {
    declare_index(layer, index, attention.query_rank, *attention.index);
  } else if (attention.index) {
    manifest.spare(index);
    manifest.spare(layer.prefix + Name{"indexer_compressor_", ""});
    attention.index.reset();
  }
  return attention;
}

}  // namespace lathe
