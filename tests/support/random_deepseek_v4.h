#pragma once

#include "formats/integer_tables.h"
#include "support/random_file.h"

namespace lathe::test {

// `deepseek4`: a layer with an index and a table of experts, then one that sees every summary.
class RandomDeepSeekV4 : public RandomFile {
 public:
  RandomDeepSeekV4() : RandomFile("deepseek4", 2) {
    set("attention.head_count", kHeads);
    set("attention.head_count_kv", 1U);
    set("attention.key_length", kSize);
    set("attention.q_lora_rank", kSize);
    set("attention.sliding_window", 70U);
    set("attention.output_group_count", 2U);
    set("attention.output_lora_rank", kSize);
    set("attention.compress_ratios", std::vector{4, 128});
    set("attention.compress_rope_freq_base", 160000.0F);
    set("attention.indexer.head_count", 2U);
    set("attention.indexer.key_length", kSize);
    set("attention.indexer.top_k", 9U);
    set("rope.freq_base", 10000.0F);
    set("rope.dimension_count", 8U);
    set("hash_layer_count", 1U);
    set("expert_shared_count", 1U);
    set("hyper_connection.count", kStreams);
    set("hyper_connection.sinkhorn_iterations", 5U);
    set("hyper_connection.epsilon", 1e-6F);
    file.add_vector("output_norm.weight", std::vector(kWidth, 1.0F));
    add_connection("output_hc", kStreams, 1);

    add_block(0);
    add_compressor("attn", 4, 2);
    add_compressor("indexer", 4, 2);
    matrix("indexer.attn_q_b", BlockType::Q8_0, size_t{2} * kSize, kSize);
    matrix("indexer.proj", BlockType::F32, 2, kWidth);
    std::vector<int32_t> table(size_t{2} * kRandomVocabulary);
    for (int32_t& expert : table) expert = static_cast<int32_t>(random_() % kExperts);
    const std::span<const std::byte> bytes = std::as_bytes(std::span(table));
    file.add({block_ + "ffn_gate_tid2eid.weight", kInt32Type, {kRandomVocabulary, 2}},
             std::vector(bytes.begin(), bytes.end()));

    add_block(1);
    add_compressor("attn", 128, 1);
    vector("exp_probs_b.bias", kExperts);
  }

 private:
  static constexpr uint32_t kStreams = 2;
  static constexpr uint32_t kHeads = 18;  // more than a card's tile
  static constexpr uint32_t kSize = 32;   // of a head, of both ranks and of the index

  void add_connection(const std::string& name, size_t logits, size_t scales) {
    matrix(name + "_fn", BlockType::F32, logits, size_t{kStreams} * kWidth);
    vector((name + "_base.weight").c_str(), logits);
    vector((name + "_scale.weight").c_str(), scales);
  }

  void add_block(size_t layer) {
    start_block(layer);
    for (const std::string half : {"attn", "ffn"}) {
      vector((half + "_norm.weight").c_str(), kWidth);
      add_connection("hc_" + half, size_t{kStreams} * (2 + kStreams), 3);
    }
    matrix("attn_q_a", BlockType::Q8_0, kSize, kWidth);
    vector("attn_q_a_norm.weight", kSize);
    matrix("attn_q_b", BlockType::Q8_0, size_t{kHeads} * kSize, kSize);
    matrix("attn_kv", BlockType::Q8_0, kSize, kWidth);
    vector("attn_kv_a_norm.weight", kSize);
    vector("attn_sinks.weight", kHeads);
    matrix("attn_output_a", BlockType::Q8_0, size_t{2} * kSize, size_t{kHeads} / 2 * kSize);
    matrix("attn_output_b", BlockType::Q8_0, kWidth, size_t{2} * kSize);
    add_routed();
    add_dense("_shexp");
  }

  void add_compressor(const std::string& owner, size_t ratio, size_t series) {
    matrix(owner + "_compressor_kv", BlockType::Q8_0, series * kSize, kWidth);
    matrix(owner + "_compressor_gate", BlockType::Q8_0, series * kSize, kWidth);
    matrix(owner + "_compressor_ape", BlockType::F32, ratio, series * kSize);
    vector((owner + "_compressor_norm.weight").c_str(), kSize);
  }
};

}  // namespace lathe::test
