#pragma once

#include "support/random_file.h"

namespace lathe::test {

// `gpt-oss`: a layer with a window and one without, both with sinks, biases and MXFP4 experts.
class RandomGptOss : public RandomFile {
 public:
  RandomGptOss() : RandomFile("gpt-oss", kLayers) {
    set("attention.sliding_window", 70U);
    set("expert_count", kExperts);
    set("expert_used_count", 2U);
    set("expert_feed_forward_length", kExpertWidth);
    file.add_vector("output_norm.weight", std::vector(kWidth, 1.0F));
    for (size_t layer = 0; layer < kLayers; ++layer) {
      start_block(layer);
      vector("attn_norm.weight", kWidth);
      vector("post_attention_norm.weight", kWidth);
      vector("attn_sinks.weight", kWidth / kHeadSize);
      biased("attn_q", BlockType::Q8_0, kWidth, kWidth);
      biased("attn_k", BlockType::Q8_0, kKvWidth, kWidth);
      biased("attn_v", BlockType::Q8_0, kKvWidth, kWidth);
      biased("attn_output", BlockType::Q4_K, kWidth, kWidth);
      biased("ffn_gate_inp", BlockType::F32, kExperts, kWidth);
      biased("ffn_gate_exps", BlockType::MXFP4, kExpertWidth, kWidth, kExperts);
      biased("ffn_up_exps", BlockType::MXFP4, kExpertWidth, kWidth, kExperts);
      biased("ffn_down_exps", BlockType::MXFP4, kWidth, kExpertWidth, kExperts);
    }
  }

 private:
  static constexpr uint32_t kLayers = 2;
  static constexpr uint32_t kExpertWidth = 160;  // no whole chunk or tile, like the real one

  void biased(const std::string& name, BlockType type, size_t rows, size_t columns,
              size_t stacked = 1) {
    matrix(name, type, rows, columns, stacked);
    file.add({block_ + name + ".bias", BlockType::F32, {stacked, rows}},
             random_blocks(BlockType::F32, stacked * rows, random_, 0.2F));
  }
};

}  // namespace lathe::test
