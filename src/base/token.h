#pragma once

#include <cstddef>
#include <cstdint>

namespace lathe {

// An index into a model's vocabulary.
using Token = int32_t;

// Limits on a vocabulary, far above any real one.
constexpr size_t kMaxVocabularySize = size_t{1} << 22;
constexpr size_t kMaxMerges = size_t{1} << 24;

}  // namespace lathe
