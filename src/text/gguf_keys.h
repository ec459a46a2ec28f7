#pragma once

#include <cstddef>

namespace lathe {

class Checkpoint;
class Metadata;

// Writes a folder's tokenizer and chat templates as the `tokenizer.*` keys of a GGUF whose model
// has `vocabulary` rows of embeddings.
void write_tokenizer_keys(const Checkpoint& folder, size_t vocabulary, Metadata& keys);

}  // namespace lathe
