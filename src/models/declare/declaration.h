#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "models/architecture.h"
#include "models/declare/settings.h"
#include "models/declare/ternary.h"

namespace lathe {

// What most families call the norms before a block's two parts.
inline const Name kAttentionNorm{"attn_norm", "input_layernorm"};
inline const Name kFeedForwardNorm{"ffn_norm", "post_attention_layernorm"};

inline const Name kCausalKey{"attention.causal", "is_causal"};

// The start of the names of a block's tensors.
Name block_name(size_t layer);

// What a family's folders write in place of a piece of the usual name of a layer's tensor.
struct Respelling {
  std::string_view usual;
  std::string_view own;
};

// How a family's files are written.
struct Conventions {
  // What its config class in transformers assumes, and a folder may so leave out; see `Settings`.
  std::string_view folder_defaults = {};
  double rope_base = 10000;             // for a file that states none
  bool gguf_pairs_rotary_rows = false;  // see `Order::paired`
  float folder_norm_offset = 0;         // see `Manifest::require_gain`
  bool offsets_final_norm = true;
  // Of a head's channels, for a folder that states none. With 1, a partial RoPE is refused.
  double rotary_share = 1;
  Name final_norm{"output_norm", "model.norm"};  // empty for none
  std::string_view folder_epsilon_key = "rms_norm_eps";
  std::span<const Respelling> folder_spellings = {};  // applied in order
  std::string folder_embedding = kEmbeddingName.folder;
  bool has_layer_norms = false;  // which have biases, in place of RMS norms
};

// What a folder calls the parts of a prediction head. By default it is one more layer.
struct HeadNames {
  std::string block = {};   // the start of its block's names, if that is not a layer's
  std::string module = {};  // and of the following
  const char* token_norm = "enorm";
  const char* state_norm = "hnorm";
  const char* join = "eh_proj";
  const char* final_norm = "shared_head.norm";
  const char* state_join = nullptr;  // if it has the join's two halves apart
};

// Whether it is one of Gemma 4's prediction heads. Its settings alone tell.
bool is_assistant(const Checkpoint& checkpoint);
// Whether it has a prediction head and no model, as an assistant and `mtp-*.gguf` have.
bool holds_only_a_head(const Checkpoint& checkpoint);

class Declaration;

// Declares the tensors of one layer, by their names within it.
struct Layer {
  Declaration& model;
  size_t index;
  Name prefix = block_name(index);

  // With the prefix, and as the family spells it.
  Name full_name(Name within) const;
  // By default as wide as the model, and with its epsilon.
  NormWeights norm(const Name& name, size_t size = 0, float epsilon = 0) const;
  // It is ternary if the model is. Its bias is used if it is there.
  LinearWeights linear(const Name& name, size_t outputs, size_t inputs, bool needs_bias = false,
                       const Arrangement& arrangement = {}) const;
};

// A family builds its `Architecture` with this. It reads all of its settings first, so that `pull`
// can check them before any tensor is there, and then adds a block for each of `layers`.
class Declaration {
 public:
  // Reads the settings that every decoder has.
  explicit Declaration(const Checkpoint& checkpoint, const Conventions& of_files = {});

  Manifest& manifest() { return head_ ? head_->manifest : architecture_->manifest_; }
  Dimensions& dimensions() { return architecture_->dimensions_; }
  Ends& ends() { return architecture_->ends_; }
  // `write` is called if the model is converted to a GGUF, when this object is gone.
  void keep_in_gguf(std::function<void(GgufSettings& gguf)> write) {
    architecture_->gguf_writers_.push_back(std::move(write));
  }
  // These two read a setting that both containers must have, and keep it so.
  size_t keep_count(const Name& key, size_t most = Settings::kMaxCount);
  float keep_positive(const Name& key);
  // Says that llama.cpp would ignore this setting of a folder, which changes the answers.
  void mark_unread_elsewhere(const char* folder_key);
  // Throws if a folder gives any of these keys another value than the object does.
  void require_values(const Json& usual, std::string_view where = "in this family") const;

  // For a family whose attention `is_two_way`. Unless its files say otherwise, it pools by the
  // mean.
  void make_encoder();

  // Declares the embedding.
  std::vector<Layer> layers();
  void add_block(Block block);
  // Declares the final norm and the head, or the pooled head of a model that embeds. With
  // `real_tokens`, the rest of the vocabulary is padding and gets no logits.
  std::unique_ptr<Architecture> finish(std::optional<size_t> real_tokens = {});
  // In place of the last three, for a family that may have a prediction head. `block_of` declares
  // each layer's block, and then the head's as if it were one more. A head that has all residual
  // streams ends in the mix that `last_mix_of` declares.
  using BlockOf = std::function<Block(const Layer& layer)>;
  using MixOf = std::function<std::shared_ptr<const Connection>(const Layer& head)>;
  std::unique_ptr<Architecture> finish_with_head(const BlockOf& block_of,
                                                 const HeadNames& names = {},
                                                 const MixOf& last_mix_of = {});
  // From here on, what is declared belongs to this head.
  std::shared_ptr<PredictionHead> begin_head() {
    return head_ = std::make_shared<PredictionHead>(manifest().checkpoint());
  }

  const Conventions conventions;
  const Settings stated;
  const float epsilon;
  const TernarySettings ternary;

 private:
  void read_layers();
  Name embedding_name() const { return {kEmbeddingName.gguf, conventions.folder_embedding}; }
  void declare_output(std::optional<size_t> real_tokens);
  void declare_head(const BlockOf& block_of, const HeadNames& names, const MixOf& last_mix_of);

  std::unique_ptr<Architecture> architecture_;
  size_t prediction_layers_ = 0;          // follow the others in some files; only the first is run
  std::shared_ptr<PredictionHead> head_;  // while it is being declared
};

}  // namespace lathe
