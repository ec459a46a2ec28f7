#pragma once

#include "models/declare/declaration.h"
#include "parts/grouped_attention.h"

namespace lathe {

inline const Name kHeadsKey{"attention.head_count", "num_attention_heads"};
inline const Name kKvHeadsKey{"attention.head_count_kv", "num_key_value_heads"};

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

// For each layer, with 0 for none: from a list, or else from a period whose last layer sees all.
std::vector<size_t> read_windows(Declaration& model, size_t usual_period);

// `windows` has one for each layer, with 0 for none. A GGUF states their size under the first key,
// and under the second that every Nth layer has none. Converting refuses what the keys cannot say.
void keep_windows(Declaration& model, std::vector<size_t> windows, const Name& size_key = {},
                  const Name& period_key = {});

}  // namespace lathe
