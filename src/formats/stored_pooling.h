#pragma once

#include <cstdint>
#include <optional>

#include "formats/checkpoint.h"

namespace lathe {

// How an embedding model's states become one vector. The numbers are a GGUF's.
enum class StoredPooling : uint32_t { kNone = 0, kMean = 1, kFirst = 2, kLast = 3, kRank = 4 };

// From a GGUF's `ARCH.pooling_type`, or from a folder's modules.json as sentence-transformers
// writes it. A model with a classifier ranks. Nothing for a model that does not say. Throws for a
// folder whose vectors are made in a way that none of these describes.
std::optional<StoredPooling> read_stored_pooling(const Checkpoint& checkpoint);
// `keys` has its `general.architecture`.
void write_stored_pooling(StoredPooling pooling, Metadata& keys);

}  // namespace lathe
