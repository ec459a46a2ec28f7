#pragma once

#include "models/declare/declaration.h"
#include "parts/grouped_attention.h"

namespace lathe {

inline const Name kHeadsKey{"attention.head_count", "num_attention_heads"};
inline const Name kKvHeadsKey{"attention.head_count_kv", "num_key_value_heads"};

// The heads, with no RoPE and no weights yet.
GroupedAttention read_heads(Declaration& model);
// The heads and their RoPE, with no weights yet. For `rope_object`, see `read_rope`.
GroupedAttention read_attention(Declaration& model,
                                std::string_view rope_object = "rope_parameters");

// For a family that reads the shape itself, from these keys.
void check_attention_shape(const Settings& stated, const AttentionShape& shape,
                           const Name& kv_heads_key, const Name& head_size_key);

struct AttentionTensors {
  bool qkv_bias = false;  // is required; any other bias is used if it is there
  bool head_norms = false;
  bool keys_as_values = false;  // there is no matrix for values
};

GroupedAttention declare(const Layer& layer, GroupedAttention attention,
                         AttentionTensors tensors = {});

}  // namespace lathe
