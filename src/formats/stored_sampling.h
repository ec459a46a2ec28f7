#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/checkpoint.h"

namespace lathe {

// How a model's publisher says to sample it: a GGUF's `general.sampling.*`, or a folder's
// generation_config.json. Each value is within the range that a request may have.
struct StoredSampling {
  std::optional<float> temperature;
  std::optional<size_t> top_k;  // 0 keeps all
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<size_t> repeat_last_n;
  std::vector<int32_t> suppressed_tokens;  // never sampled; may lie beyond the vocabulary
};

// A value that cannot be used is left out, with a warning.
StoredSampling read_stored_sampling(const Checkpoint& checkpoint);
void write_stored_sampling(const StoredSampling& sampling, Metadata& keys);

}  // namespace lathe
