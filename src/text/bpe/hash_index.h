#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace lathe::bpe {

// Finds entries of an array that the caller keeps, by open addressing.
class HashIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit HashIndex(size_t entries = 0)
      : slots_(std::bit_ceil(entries + entries / 2 + 1), kAbsent) {}

  // The position of the entry that `matches`, or `kAbsent`.
  template <class Matches>
  int32_t find(size_t hash, Matches matches) const {
    return slots_[probe(hash, matches)];
  }

  // As `find`, for the caller to store a position in.
  template <class Matches>
  int32_t& slot(size_t hash, Matches matches) {
    return slots_[probe(hash, matches)];
  }

 private:
  template <class Matches>
  size_t probe(size_t hash, Matches matches) const {
    const size_t mask = slots_.size() - 1;
    size_t at = hash & mask;
    while (slots_[at] != kAbsent && !matches(slots_[at])) at = (at + 1) & mask;
    return at;
  }

  std::vector<int32_t> slots_;
};

}  // namespace lathe::bpe
