#include "models/declare/attention.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/declare/rope.h"

namespace lathe {
namespace {

const Name kHeadSizeKey{"attention.key_length", "head_dim"};
const Name kValueSizeKey{"attention.value_length", ""};

// A GGUF may list a count for each layer, with 0 for those that do not attend.
size_t read_kv_heads(const Settings& stated, size_t heads) {
  const Json list = stated.value(kKvHeadsKey);
  if (!stated.from_gguf() || !list.is_array()) return stated.count(kKvHeadsKey).value_or(heads);
  const Json most = list.empty() ? Json() : *std::max_element(list.begin(), list.end());
  const auto agrees = [&](const Json& count) { return count == 0 || count == most; };
  if (!most.is_number_integer() || !std::all_of(list.begin(), list.end(), agrees)) {
    stated.refuse(kKvHeadsKey, "must be the same count in every attention layer");
  }
  return std::max<size_t>(most.get<size_t>(), 1);
}

AttentionShape read_attention_shape(const Settings& stated, size_t width) {
  AttentionShape shape;
  shape.heads = stated.required_count(kHeadsKey);
  shape.kv_heads = read_kv_heads(stated, shape.heads);
  shape.head_size = stated.count(kHeadSizeKey).value_or(width / shape.heads);
  check_attention_shape(stated, shape, kKvHeadsKey, kHeadSizeKey);
  return shape;
}

// Files have a head's gate after its query, and the layer wants all queries first.
Order queries_then_gates(const AttentionShape& shape) {
  const size_t size = shape.head_size;
  return Order::slices(0, size, 2 * size, shape.heads)
      .followed_by(Order::slices(size, size, 2 * size, shape.heads));
}

}  // namespace

void check_attention_shape(const Settings& stated, const AttentionShape& shape,
                           const Name& kv_heads_key, const Name& head_size_key) {
  if (shape.heads % shape.kv_heads != 0) {
    stated.refuse(kv_heads_key, fmt::format("must divide the {} heads", shape.heads));
  }
  if (shape.head_size == 0 || shape.head_size % 2 != 0 || shape.head_size > kMaxHeadSize) {
    stated.refuse(head_size_key, fmt::format("comes to {}, but must be even and from 2 to {}",
                                             shape.head_size, kMaxHeadSize));
  }
}

GroupedAttention read_heads(Declaration& model) {
  GroupedAttention attention;
  attention.is_two_way = model.dimensions().is_encoder;
  attention.shape = read_attention_shape(model.stated, model.dimensions().width);
  model.keep_in_gguf([shape = attention.shape](GgufSettings& gguf) {
    gguf.set_count(kHeadsKey, shape.heads);
    gguf.set_count(kKvHeadsKey, shape.kv_heads);
    gguf.set_count(kHeadSizeKey, shape.head_size);
    gguf.set_count(kValueSizeKey, shape.head_size);
  });
  return attention;
}

GroupedAttention read_attention(Declaration& model, std::string_view rope_object) {
  GroupedAttention attention = read_heads(model);
  attention.rope = read_rope(model, attention.shape.head_size, rope_object);
  return attention;
}

GroupedAttention declare(const Layer& layer, GroupedAttention attention, AttentionTensors tensors) {
  Declaration& model = layer.model;
  const AttentionShape& shape = attention.shape;
  const size_t width = model.dimensions().width;
  const size_t paired = model.conventions.gguf_pairs_rotary_rows ? shape.head_size : 0;
  const bool biased = tensors.qkv_bias || model.stated.flag({"", "attention_bias"}).value_or(false);
  const size_t queries = attention.query_outputs();
  const size_t keys = shape.kv_width();
  const auto linear = [&](const Name& name, size_t first_merged, size_t outputs, size_t paired_size,
                          const Order& rows = {}) {
    return layer.linear(
        name, outputs, width, biased,
        {.gguf = {rows.within(Order::paired(outputs, paired_size))},
         .folder = {rows},
         .merged = {"attn_qkv", Order::slice(first_merged, outputs), queries + 2 * keys}});
  };
  attention.query = linear({"attn_q", "self_attn.q_proj"}, 0, queries, paired,
                           attention.is_gated ? queries_then_gates(shape) : Order());
  if (attention.kv_from) {
    // Some files have the weights for keys and values all the same.
    model.manifest().spare(layer.full_name({"attn_k", "self_attn.k_"}));
    model.manifest().spare(layer.full_name({"attn_v", "self_attn.v_"}));
  } else {
    attention.key = linear({"attn_k", "self_attn.k_proj"}, queries, keys, paired);
    if (!tensors.keys_as_values)
      attention.value = linear({"attn_v", "self_attn.v_proj"}, queries + keys, keys, 0);
  }
  attention.output = layer.linear({"attn_output", "self_attn.o_proj"}, width, shape.query_width());
  if (tensors.head_norms) {
    attention.query_norm = layer.norm({"attn_q_norm", "self_attn.q_norm"}, shape.head_size);
    if (!attention.kv_from)
      attention.key_norm = layer.norm({"attn_k_norm", "self_attn.k_norm"}, shape.head_size);
  }
  if (const TernarySettings& ternary = model.ternary; ternary.has_sub_norms) {
    attention.mixed_norm =
        layer.norm(ternary.attention_sub_norm, shape.query_width(), ternary.sub_norm_epsilon);
  }
  return attention;
}

}  // namespace lathe
