#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/stored_pooling.h"

namespace lathe {

// What follows the transformer in a sentence-transformers folder, as its modules.json lists it.
struct EmbeddingModules {
  struct Dense {
    std::string folder;  // the checkpoint has its tensors under this name and a slash
    bool has_tanh;
  };

  std::optional<StoredPooling> pooling;
  bool pools_prompt = true;
  std::vector<Dense> dense;
  bool normalizes = false;
  // If a language model ranks: its token for yes, and then any for no.
  std::vector<size_t> answer_tokens;
};

// Empty for a GGUF, and for a folder without that file. Throws for a module that lathe lacks.
EmbeddingModules read_embedding_modules(const Checkpoint& checkpoint);

}  // namespace lathe
