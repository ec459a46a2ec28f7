#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace lathe {

// Holds one layer's keys and values for the texts of an encoder's pass. No later pass needs them,
// so all layers take turns with the same pages, which thus stay in the processor's caches.
class TextCache {
 public:
  explicit TextCache(Device& device) : device_(device) {}

  // Call when the rows change.
  void forget_rows() { lengths_.clear(); }
  // `rows` are whole texts, one after another. Every call must have the same layout.
  Places places(const CacheLayout& layout, std::span<const Row> rows);
  // Of a row's text, once `places` has seen it.
  uint32_t length_of(const Row& row) const { return lengths_[row.sequence]; }

 private:
  void bind(const CacheLayout& layout, std::span<const Row> rows);

  Device& device_;
  std::unique_ptr<KvCache> cache_;
  size_t pages_ = 0;
  std::vector<uint32_t> lengths_;  // by sequence
};

}  // namespace lathe
