#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/metadata.h"
#include "models/declare/manifest.h"

namespace lathe {

// Every decoder has these.
inline const Name kLayersKey{"block_count", "num_hidden_layers"};
inline const Name kPredictionLayersKey{"nextn_predict_layers", "num_nextn_predict_layers"};
inline const Name kContextKey{"context_length", "max_position_embeddings"};
inline const Name kWidthKey{"embedding_length", "hidden_size"};
inline const Name kVocabularyKey{"vocab_size", "vocab_size"};
inline const Name kEmbeddingName{"token_embd.weight", "model.embed_tokens.weight"};

// What a GGUF must hold, beside the manifest's tensors, to give the same model as a folder.
struct GgufSettings {
  // Stands in for settings that a GGUF has no key for.
  struct ComputedVector {
    std::string name;
    std::vector<float> values;
  };

  void set_count(const Name& key, size_t value) {
    keys.set(key.gguf, static_cast<uint32_t>(value));
  }
  void set_number(const Name& key, double value) { keys.set(key.gguf, static_cast<float>(value)); }
  void set_flag(const Name& key, bool value) { keys.set(key.gguf, value); }
  void set_text(const Name& key, std::string value) { keys.set(key.gguf, std::move(value)); }

  size_t prediction_layers = 0;  // that follow the others, and count as blocks
  Metadata keys;                 // without their architecture, as `Settings` takes them
  std::vector<ComputedVector> vectors;
  // The folder's settings that change answers, and that llama.cpp would not read from the file.
  std::vector<std::string> unread_elsewhere;
};

}  // namespace lathe
