#include "models/declare/encoder_ends.h"

namespace lathe {
namespace {

constexpr const char* kWordsInFolder = "embeddings.word_embeddings.weight";

}  // namespace

std::string encoder_prefix(const Checkpoint& checkpoint) {
  for (std::string prefix : {"bert.", "roberta."}) {
    if (checkpoint.find(prefix + kWordsInFolder) != nullptr) return prefix;
  }
  return {};
}

Conventions encoder_conventions(const Checkpoint& checkpoint) {
  return {.final_norm = {},
          .folder_epsilon_key = "layer_norm_eps",
          .folder_embedding = encoder_prefix(checkpoint) + kWordsInFolder,
          .has_layer_norms = true};
}

void declare_encoder_input(Declaration& model, const std::string& norm_in_folder) {
  Manifest& manifest = model.manifest();
  const Checkpoint& checkpoint = manifest.checkpoint();
  const Layer input{model, 0, {"", encoder_prefix(checkpoint)}};
  const Name segments =
      input.full_name({"token_types", "embeddings.token_type_embeddings"}).weight();
  if (const Tensor* table = checkpoint.find(segments.in(checkpoint.container()))) {
    model.ends().segments =
        manifest.require_floats(segments, {table->rows(), model.dimensions().width});
  }
  model.ends().embedding_norm = input.norm({"token_embd_norm", norm_in_folder});
  // The heads of pretraining.
  manifest.spare(input.full_name({"", "pooler."}));
  manifest.spare({"", "cls."});
}

}  // namespace lathe
