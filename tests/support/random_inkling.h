#pragma once

#include "support/random_file.h"

namespace lathe::test {

// `inkling2_loop`: the middle one of three layers has no window, and runs twice.
class RandomInkling : public RandomFile {
 public:
  RandomInkling() : RandomFile("inkling2_loop", kLayers) {
    for (const char* key : {"attn_res.block_size", "loop.start"}) set(key, 1U);
    for (const char* key : {"loop.end", "loop.count"}) set(key, 2U);
    for (const char* key : {"attention.key_length", "attention.key_length_swa"})
      set(key, kHeadSize);
    for (const char* key : {"attention.qk_clip", "attention.relative_clip", "activation.situ_beta",
                            "activation.situ_linear_beta"})
      set(key, 4.0F);
    set("attention.head_count", kHeads);
    set("vocab_size_unpadded", kRandomVocabulary);
    set("loop.gate_rank", kRank);
    set("shortconv.l_cache", kTaps);
    set("attention.sliding_window", kDistances);
    set("attention.sliding_window_pattern", std::vector{true, false, true});
    set("attention.relative_length", kRank);
    set("attention.relative_extent", kDistances);
    set("attention.log_scale_floor", 50U);
    set("attention.log_scale_alpha", 0.1F);
    for (const char* name :
         {"token_embd_norm.weight", "output_norm.weight", "output_res_query.weight"})
      vector(name, kWidth);
    for (size_t layer = 0; layer < kLayers; ++layer) {
      start_block(layer);
      add_attention(layer);
      if (layer == 1) add_gates();
      vector("ffn_res_query.weight", kWidth);
      vector("ffn_norm.weight", kWidth);
      floats("ffn_post_conv", kWidth, kTaps);
      add_routed();
    }
  }

 private:
  static constexpr uint32_t kLayers = 3;
  static constexpr uint32_t kHeads = 4;
  static constexpr uint32_t kRank = 8;
  static constexpr uint32_t kTaps = 4;
  static constexpr uint32_t kDistances = 70;
  static constexpr size_t kQueryWidth = size_t{kHeads} * kHeadSize;

  void floats(const std::string& name, size_t rows, size_t columns) {
    matrix(name, BlockType::F32, rows, columns);
  }

  void add_attention(size_t layer) {
    const bool is_global = layer == 1;
    if (layer > 0) floats("attn_res_query", is_global ? 3 : 1, kWidth);
    for (const char* name : {"attn_q", "attn_gate"})
      matrix(name, BlockType::Q4_K, kQueryWidth, kWidth);
    for (const std::string name : {"attn_k", "attn_v"}) {
      matrix(name, BlockType::Q8_0, kKvWidth, kWidth);
      floats(name + "_conv", kKvWidth, kTaps);
      if (is_global) floats(name + "_conv_proj", size_t{kKvWidth} / kHeadSize * kTaps, kWidth);
    }
    if (is_global) {
      for (const char* input : {"q", "k", "v"})
        vector(fmt::format("attn_{}_inp_norm.weight", input).c_str(), kWidth);
    } else {
      vector("attn_norm.weight", kWidth);
    }
    matrix("attn_output", BlockType::Q4_K, kWidth, kQueryWidth);
    matrix("attn_rel", BlockType::Q8_0, size_t{kHeads} * kRank, kWidth);
    matrix("attn_sink_proj", BlockType::Q8_0, kHeads, kWidth);
    floats("attn_q_clip", kHeads, kHeadSize);
    floats("attn_rel_clip", kHeads, kRank);
    floats("attn_rel_bias", kDistances, kRank);
    floats("attn_post_conv", kWidth, kTaps);
  }

  void add_gates() {
    floats("loop_msg_query", 4, kWidth);
    for (const std::string input : {"loop_q", "loop_k", "loop_v", "loop_ffn"}) {
      floats(input + "_ctrl_down", kRank, size_t{2} * kWidth);
      floats(input + "_ctrl_gain", kWidth, kRank);
      floats(input + "_ctrl_forget", kWidth, kRank);
    }
  }
};

}  // namespace lathe::test
