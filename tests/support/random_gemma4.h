#pragma once

#include "support/random_file.h"

namespace lathe::test {

// It has all that any Gemma 4 has. The last layer reads the second one's window.
class RandomGemma4 : public RandomFile {
 public:
  RandomGemma4() : RandomFile("gemma4", kLayers) {
    set("attention.sliding_window", 70U);
    set("attention.sliding_window_pattern", std::vector{false, true, true});
    set("attention.head_count_kv", std::vector{1U, 2U, 2U});
    set("attention.head_count", kHeads);
    set("attention.key_length", 2 * kHeadSize);
    set("attention.key_length_swa", kHeadSize);
    set("attention.shared_kv_layers", 1U);
    set("attention.sees_whole_images", true);
    set("embedding_length_per_layer_input", kInputSize);
    std::vector divisors(kHeadSize / 4, 1.0F);
    divisors.resize(kHeadSize, 1e30F);
    file.add_vector("rope_freqs.weight", divisors);
    file.add_vector("output_norm.weight", std::vector(kWidth, 1.0F));
    matrix("per_layer_token_embd", BlockType::Q8_0, kRandomVocabulary,
           size_t{kLayers} * kInputSize);
    matrix("per_layer_model_proj", BlockType::Q8_0, size_t{kLayers} * kInputSize, kWidth);
    vector("per_layer_proj_norm.weight", kInputSize);
    for (size_t layer = 0; layer < kLayers; ++layer) {
      start_block(layer);
      add_attention(/*is_global=*/layer == 0);
      add_dense();
      add_routed();
      vector("ffn_down_exps.scale", kExperts);
      matrix("inp_gate", BlockType::Q8_0, kInputSize, kWidth);
      matrix("proj", BlockType::Q8_0, kWidth, kInputSize);
      file.add_vector(block_ + "layer_output_scale.weight", {0.8F});
      for (const char* norm :
           {"attn_norm.weight", "post_attention_norm.weight", "ffn_norm.weight",
            "post_ffw_norm.weight", "post_ffw_norm_1.weight", "post_ffw_norm_2.weight",
            "pre_ffw_norm_2.weight", "ffn_gate_inp.scale", "post_norm.weight"}) {
        vector(norm, kWidth);
      }
    }
  }

 private:
  static constexpr uint32_t kLayers = 3;
  static constexpr uint32_t kHeads = 2;
  static constexpr uint32_t kInputSize = 32;

  // As in some published files, the last layer has weights for keys and values that it never uses.
  void add_attention(bool is_global) {
    const size_t head_size = is_global ? 2 * kHeadSize : kHeadSize;
    matrix("attn_q", BlockType::Q4_K, kHeads * head_size, kWidth);
    matrix("attn_k", BlockType::Q4_K, kKvWidth, kWidth);
    if (!is_global) matrix("attn_v", BlockType::Q6_K, kKvWidth, kWidth);
    matrix("attn_output", BlockType::Q8_0, kWidth, kHeads * head_size);
    file.add_vector(block_ + "attn_q_norm.weight", std::vector(head_size, 0.2F));
    vector("attn_k_norm.weight", head_size);
  }
};

}  // namespace lathe::test
