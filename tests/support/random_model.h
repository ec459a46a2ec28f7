#pragma once

#include <fmt/core.h>

#include "base/token.h"
#include "formats/checkpoint.h"
#include "formats/ternary_tensor.h"
#include "support/random_weights.h"
#include "support/support.h"
#include "support/tensor_file.h"

namespace lathe::test {

constexpr uint32_t kRandomVocabulary = 320;

// TQ2_0 in place of Q6_K, and I2_S in place of the other types.
inline void add_random_trits(TensorFile& file, const TensorDescription& matrix,
                             std::mt19937& random, float scale) {
  const size_t count = matrix.shape[0] * matrix.shape[1];
  if (matrix.type == BlockType::Q6_K) {
    return file.add({matrix.name, BlockType::TQ2_0, matrix.shape},
                    random_blocks(BlockType::TQ2_0, count, random, scale));
  }
  std::vector<std::byte> bytes(count / 4 + kI2sTrailerBytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  std::memcpy(&bytes[count / 4], &scale, sizeof scale);
  file.add({matrix.name, kI2sType, matrix.shape}, bytes);
}

// Latent attention with 40 heads, which is more than a strip and not two.
template <class Set, class Matrix, class Vector>
void add_random_latent(const std::string& block, uint32_t width, bool sparse, const Set& set,
                       const Matrix& matrix, const Vector& vector) {
  using enum BlockType;
  constexpr uint32_t kHeads = 40;
  constexpr uint32_t kRank = 64;
  constexpr uint32_t kRotary = 16;
  constexpr uint32_t kSize = 32;  // of a head's plain channels, of its value, and of the index
  set("attention.head_count", kHeads);
  set("attention.q_lora_rank", kRank);
  set("attention.kv_lora_rank", kRank);
  set("rope.dimension_count", kRotary);
  set("attention.key_length_mla", kSize + kRotary);
  set("attention.value_length_mla", kSize);
  matrix(block + "attn_q_a", Q8_0, kRank, width);
  vector(block + "attn_q_a_norm.weight", kRank);
  matrix(block + "attn_q_b", Q8_0, kHeads * (kSize + kRotary), kRank);
  matrix(block + "attn_kv_a_mqa", Q8_0, kRank + kRotary, width);
  vector(block + "attn_kv_a_norm.weight", kRank);
  matrix(block + "attn_k_b", Q8_0, kRank, kSize, kHeads);
  matrix(block + "attn_v_b", Q8_0, kSize, kRank, kHeads);
  matrix(block + "attn_output", Q5_K, width, kHeads * kSize);
  if (!sparse) return;
  // With so few heads, many positions score exactly zero, and tie.
  set("attention.indexer.head_count", uint32_t{2});
  set("attention.indexer.key_length", kSize);
  set("attention.indexer.top_k", uint32_t{300});
  set("attention.indexer.types", std::vector{true, false});
  matrix(block + "indexer.attn_q_b", Q8_0, 2 * kSize, kRank);
  matrix(block + "indexer.attn_k", Q8_0, kSize, width);
  vector(block + "indexer.k_norm.weight", kSize);
  vector(block + "indexer.k_norm.bias", kSize);
  matrix(block + "indexer.proj", F32, 2, width);
}

template <class Set, class Matrix, class Vector>
void add_random_experts(const std::string& block, uint32_t width, uint32_t hidden, bool is_glm,
                        const Set& set, const Matrix& matrix, const Vector& vector) {
  using enum BlockType;
  constexpr uint32_t kExperts = 6;
  set("expert_count", kExperts);
  set("expert_used_count", uint32_t{2});
  set("expert_feed_forward_length", hidden);
  matrix(block + "ffn_gate_inp", F32, kExperts, width);
  matrix(block + "ffn_gate_exps", IQ3_XXS, hidden, width, kExperts);
  matrix(block + "ffn_up_exps", is_glm ? IQ3_XXS : Q3_K, hidden, width, kExperts);
  matrix(block + "ffn_down_exps", IQ4_XS, width, hidden, kExperts);
  if (!is_glm) return;
  set("expert_shared_count", uint32_t{1});
  vector(block + "exp_probs_b.bias", kExperts);
}

// Two layers of width 512 in K-quants or trits, with random weights and the oracles' tokenizer.
inline TensorFile random_model(const std::string& architecture) {
  using enum BlockType;
  constexpr uint32_t kWidth = 512;
  constexpr uint32_t kKvWidth = 128;
  constexpr uint32_t kHidden = 256;
  constexpr uint32_t kHeadSize = 64;
  constexpr uint32_t kLayers = 2;

  TensorFile file;
  file.metadata.set("general.architecture", architecture);
  const Checkpoint oracle(data_path("oracles/llama/model.gguf"));
  for (const auto& [key, value] : oracle.metadata().entries()) {
    if (key.starts_with("tokenizer.")) file.metadata.set(key, value);
  }
  const auto set = [&](const char* key, auto value) {
    file.metadata.set(architecture + "." + key, value);
  };
  set("block_count", kLayers);
  set("context_length", uint32_t{2048});
  set("embedding_length", kWidth);
  set("feed_forward_length", kHidden);
  set("attention.head_count", kWidth / kHeadSize);
  set("attention.head_count_kv", kKvWidth / kHeadSize);
  set("attention.layer_norm_rms_epsilon", 1e-5F);

  const bool is_bitnet = architecture == "bitnet-b1.58";
  const bool is_glm = architecture == "glm-dsa" || architecture == "deepseek2";
  const char* shared = is_glm ? "_shexp" : "";
  const bool is_plt = architecture == "keystone_plt" || architecture == "iquestpltcoder";
  const bool is_looped = is_plt || architecture == "ouro" || architecture == "nanbeige";
  if (is_looped) set("num_loops", uint32_t{architecture == "ouro" ? 3U : 2U});
  if (is_plt) {
    set("plt.window", uint32_t{70});
    set("plt.embedding_scale", 0.7F);
    set("plt.hidden_scale", 0.5F);
  }

  std::mt19937 random(1);
  const auto matrix = [&](const std::string& name, BlockType type, size_t rows, size_t columns,
                          size_t stacked = 0) {
    const float deviation = 1.5F / std::sqrt(columns);
    if (stacked != 0) {
      return file.add({name + ".weight", type, {stacked, rows, columns}},
                      random_blocks(type, stacked * rows * columns, random, deviation));
    }
    if (is_bitnet && name.starts_with("blk."))
      return add_random_trits(file, {name + ".weight", type, {rows, columns}}, random, deviation);
    file.add({name + ".weight", type, {rows, columns}},
             random_blocks(type, rows * columns, random, deviation));
  };
  const auto vector = [&](const std::string& name, size_t size) {
    file.add_vector(name, random_floats(size, random));
  };
  matrix("token_embd", Q6_K, kRandomVocabulary, kWidth);
  matrix("output", Q6_K, kRandomVocabulary, kWidth);
  // A large gain makes each later loop a small correction, so that drafts are often right.
  file.add_vector("output_norm.weight", std::vector(kWidth, is_looped ? 8.0F : 1.0F));
  if (architecture == "ouro") {
    file.add({"exit_gate.weight", F32, {1, kWidth}}, random_blocks(F32, kWidth, random, 0.006F));
    file.add_vector("exit_gate.bias", {0});
  }
  for (size_t layer = 0; layer < kLayers; ++layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    vector(block + "attn_norm.weight", kWidth);
    vector(block + "ffn_norm.weight", kWidth);
    if (is_glm) {
      add_random_latent(block, kWidth, architecture == "glm-dsa", set, matrix, vector);
    } else {
      matrix(block + "attn_q", Q4_K, kWidth, kWidth);
      matrix(block + "attn_k", Q4_K, kKvWidth, kWidth);
      matrix(block + "attn_v", Q6_K, kKvWidth, kWidth);
      matrix(block + "attn_output", Q5_K, kWidth, kWidth);
    }
    if (is_glm || architecture == "qwen3moe")
      add_random_experts(block, kWidth, kHidden, is_glm, set, matrix, vector);
    if (architecture != "qwen3moe") {
      matrix(block + "ffn_gate" + shared, Q4_K, kHidden, kWidth);
      matrix(block + "ffn_up" + shared, Q3_K, kHidden, kWidth);
      matrix(block + "ffn_down" + shared, Q6_K, kWidth, kHidden);
    }
    if (architecture == "qwen2") {
      vector(block + "attn_q.bias", kWidth);
      vector(block + "attn_k.bias", kKvWidth);
      vector(block + "attn_v.bias", kKvWidth);
    }
    if (architecture == "ouro") {
      vector(block + "post_attention_norm.weight", kWidth);
      vector(block + "post_ffw_norm.weight", kWidth);
    }
    if (is_bitnet) {
      vector(block + "attn_sub_norm.weight", kWidth);
      vector(block + "ffn_sub_norm.weight", kHidden);
    }
    if (is_plt) {
      vector(block + "plt_gate_norm.weight", kWidth);
      vector(block + "plt_gate.bias", kWidth / kHeadSize);
      matrix(block + "plt_gate", F32, kWidth / kHeadSize, kWidth);
    }
    if (architecture.starts_with("qwen3")) {
      vector(block + "attn_q_norm.weight", kHeadSize);
      vector(block + "attn_k_norm.weight", kHeadSize);
    }
  }
  return file;
}

// For each matrix of a random model. The ranks fill part of a strip, and more than one tile.
inline TensorFile random_adapter(const TensorFile& base) {
  TensorFile file;
  file.metadata.set("general.architecture", base.metadata.text("general.architecture").value());
  file.metadata.set("general.type", std::string("adapter"));
  file.metadata.set("adapter.type", std::string("lora"));
  std::mt19937 random(2);
  const auto factor = [&](const std::string& name, size_t rows, size_t columns) {
    file.add({name, BlockType::F32, {rows, columns}},
             random_blocks(BlockType::F32, rows * columns, random, 0.02F));
  };
  for (const TensorDescription& tensor : base.tensors) {
    if (tensor.shape.size() != 2 || tensor.name == "token_embd.weight") continue;
    const size_t rank = tensor.name == "blk.0.attn_k.weight" ? 130 : 5;
    factor(tensor.name + ".lora_a", rank, tensor.shape[1]);
    factor(tensor.name + ".lora_b", tensor.shape[0], rank);
  }
  return file;
}

inline std::vector<Token> random_tokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kRandomVocabulary);
  return tokens;
}

}  // namespace lathe::test
