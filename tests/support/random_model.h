#pragma once

#include "base/strings.h"
#include "base/token.h"
#include "support/random_deepseek_v4.h"
#include "support/random_file.h"
#include "support/random_gemma4.h"
#include "support/random_glm5_next.h"
#include "support/random_gpt_oss.h"
#include "support/random_inkling.h"
#include "support/random_lfm2.h"
#include "support/random_qwen35.h"
#include "support/random_qwen4.h"

namespace lathe::test {

class RandomModel : public RandomFile {
 public:
  explicit RandomModel(const std::string& architecture)
      : RandomFile(architecture, layers_of(architecture)) {
    add_settings();
    // A large gain makes each later loop a small correction, so that drafts are often right.
    file.add_vector("output_norm.weight", std::vector(kWidth, is_looped() ? 8.0F : 1.0F));
    if (is("ouro")) {
      file.add({"exit_gate.weight", BlockType::F32, {1, kWidth}},
               random_blocks(BlockType::F32, kWidth, random_, 0.006F));
      file.add_vector("exit_gate.bias", {0});
    }
    for (size_t layer = 0; layer < layers_of(architecture); ++layer) {
      start_block(layer);
      vector("attn_norm.weight", kWidth);
      vector("ffn_norm.weight", kWidth);
      is_glm() ? add_glm_attention() : add_attention();
      add_feed_forward();
      add_particulars();
    }
  }

 private:
  static uint32_t layers_of(std::string_view name) { return name == "smollm3" ? 4 : 2; }
  bool is_glm() const { return is("glm-dsa") || architecture_.starts_with("deepseek"); }
  bool is_plt() const { return is("keystone_plt") || is("iquestpltcoder"); }
  bool is_looped() const { return is_plt() || is("ouro") || is("nanbeige"); }

  void add_settings() {
    if (is_looped()) set("num_loops", is("ouro") ? 3U : 2U);
    if (is("muse-glimmer")) set("logit_scale", 0.5F);
    if (is("gemma3") || is("muse-glimmer")) {
      set("attention.sliding_window", 70U);
      set("attention.sliding_window_pattern", 2U);
      set("final_logit_softcapping", 5.0F);
    }
    if (is("mistral3")) {
      set("rope.freq_base", 1e6F);
      set("rope.scaling.original_context_length", 100U);
      set("attention.temperature_scale", 0.1F);
    }
    if (is("deepseek32")) {
      set("expert_group_count", 3U);
      set("expert_group_used_count", 2U);
      set("rope.scaling.type", std::string("yarn"));
      set("rope.scaling.factor", 4.0F);
      set("rope.scaling.original_context_length", 512U);
      set("rope.scaling.yarn_log_multiplier", 0.1F);
    }
    if (!is_plt()) return;
    set("plt.window", 70U);
    set("plt.embedding_scale", 0.7F);
    set("plt.hidden_scale", 0.5F);
  }

  void add_attention() {
    matrix("attn_q", BlockType::Q4_K, kWidth, kWidth);
    matrix("attn_k", BlockType::Q4_K, kKvWidth, kWidth);
    matrix("attn_v", BlockType::Q6_K, kKvWidth, kWidth);
    matrix("attn_output", BlockType::Q5_K, kWidth, kWidth);
  }

  void add_glm_attention() {
    add_latent_attention(/*rotary=*/16);
    if (is("deepseek2")) return;
    if (is("glm-dsa")) set("attention.indexer.types", std::vector{true, false});
    add_latent_index(/*budget=*/300);
  }

  void add_feed_forward() {
    if (is("qwen3moe")) return add_routed();
    if (!is_glm()) return add_dense();
    add_dense("_shexp");
    add_routed(BlockType::IQ3_XXS);
    set("expert_shared_count", 1U);
    vector("exp_probs_b.bias", kExperts);
  }

  void add_particulars() {
    if (is("qwen2")) {
      vector("attn_q.bias", kWidth);
      vector("attn_k.bias", kKvWidth);
      vector("attn_v.bias", kKvWidth);
    }
    if (is("muse-glimmer")) matrix("attn_gate", BlockType::Q4_K, kWidth, kWidth);
    if (is("ouro") || is("gemma3") || is("muse-glimmer")) {
      vector("post_attention_norm.weight", kWidth);
      vector("post_ffw_norm.weight", kWidth);
    }
    if (is("bitnet-b1.58")) {
      vector("attn_sub_norm.weight", kWidth);
      vector("ffn_sub_norm.weight", kHidden);
    }
    if (is_plt()) {
      vector("plt_gate_norm.weight", kWidth);
      vector("plt_gate.bias", kWidth / kHeadSize);
      matrix("plt_gate", BlockType::F32, kWidth / kHeadSize, kWidth);
    }
    if (is("qwen3") || is("qwen3moe") || is("gemma3") || is("muse-glimmer")) {
      vector("attn_q_norm.weight", kHeadSize);
      vector("attn_k_norm.weight", kHeadSize);
    }
  }
};

// A few layers of width 512 in quantised types or trits, with random weights and the oracles'
// tokenizer.
inline TensorFile random_model(const std::string& architecture) {
  if (architecture.starts_with("lfm2")) return RandomLfm2(architecture).file;
  if (architecture.starts_with("qwen35") || architecture == "qwen3next")
    return RandomQwen35(architecture).file;
  if (architecture == "deepseek4") return RandomDeepSeekV4().file;
  if (architecture == "inkling2_loop") return RandomInkling().file;
  if (architecture == "gpt-oss") return RandomGptOss().file;
  if (architecture == "qwen4exp") return RandomQwen4().file;
  if (architecture == "glm5-next") return RandomGlm5Next().file;
  if (architecture == "gemma4") return RandomGemma4().file;
  return RandomModel(architecture).file;
}

// For each matrix of a random model that has none of the words of `left_out` in its name. The ranks
// fill part of a strip, and more than one tile.
inline TensorFile random_adapter(const TensorFile& base, float strength = 1,
                                 std::string_view left_out = "token_embd") {
  TensorFile file;
  file.metadata.set("general.architecture", base.metadata.text("general.architecture").value());
  file.metadata.set("general.type", std::string("adapter"));
  file.metadata.set("adapter.type", std::string("lora"));
  file.metadata.set("adapter.lora.alpha", 0.0F);
  std::mt19937 random(2);
  const std::vector<std::string_view> parts_left_out = split_at(left_out, ' ');
  const auto factor = [&](const std::string& name, size_t rows, size_t columns, float size) {
    file.add({name, BlockType::F32, {rows, columns}},
             random_blocks(BlockType::F32, rows * columns, random, size));
  };
  for (const TensorDescription& tensor : base.tensors) {
    const auto is_in_name = [&](std::string_view part) { return contains(tensor.name, part); };
    if (tensor.shape.size() != 2 || std::ranges::any_of(parts_left_out, is_in_name)) continue;
    const size_t rank = tensor.name == "blk.0.attn_k.weight" ? 130 : 5;
    if (tensor.name == "token_embd.weight") {
      factor(tensor.name + ".lora_a", tensor.shape[0], rank, 0.02F * strength);
      factor(tensor.name + ".lora_b", tensor.shape[1], rank, 0.02F);
      continue;
    }
    factor(tensor.name + ".lora_a", rank, tensor.shape[1], 0.02F);
    factor(tensor.name + ".lora_b", tensor.shape[0], rank, 0.02F * strength);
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
