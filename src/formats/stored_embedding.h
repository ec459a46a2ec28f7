#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/checkpoint.h"

namespace lathe {

// How an embedding model or a reranker is meant to be used, beside its pooling.
struct StoredEmbedding {
  bool normalizes = true;
  bool scores_are_logits = false;       // a reranker's; otherwise they go through a sigmoid
  std::optional<size_t> longest_input;  // in tokens; may be less than the model has positions
  std::optional<size_t> dimensions;     // leading values to keep
  std::map<std::string, std::string> prompts;  // by name; each goes in front of a text
  std::string default_prompt_name;             // empty, or one of them
  bool pools_prompt = true;

  std::string default_prompt() const {
    return default_prompt_name.empty() ? "" : prompts.at(default_prompt_name);
  }
};

// From the files of sentence-transformers, or from a GGUF's `lathe.embedding.` keys.
StoredEmbedding read_stored_embedding(const Checkpoint& checkpoint);
void write_stored_embedding(const StoredEmbedding& stored, Metadata& keys);

}  // namespace lathe
