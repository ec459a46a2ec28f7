#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

namespace lathe::grammar {

// Numbers the keys and distinct items of a reply, and sets of numbers, so that a frame of fixed
// size can tell one that its object or array already has. The empty key and set are 0.
class KeyStore {
 public:
  // A key that is none of those written so far.
  static constexpr uint32_t kUnknown = UINT32_MAX;

  KeyStore();

  // Only the reply's own text is recorded. The tokens that a mask merely tries all lead to
  // `kUnknown`, and so share their states.
  void set_recording(bool recording) { recording_ = recording; }
  uint32_t extend(uint32_t key, uint8_t byte);
  // As `extend`, but it never records.
  uint32_t find(uint32_t key, uint8_t byte) const;
  // Whether a longer key that starts with this one was written.
  bool is_extended(uint32_t key) const { return key != kUnknown && extended_[key]; }

  uint32_t with(uint32_t set, uint32_t member);
  bool contains(uint32_t set, uint32_t member) const;

 private:
  bool recording_ = false;
  std::unordered_map<uint64_t, uint32_t> keys_;  // by the shorter key and the last byte
  std::vector<bool> extended_ = {false};
  std::map<std::vector<uint32_t>, uint32_t> set_ids_;
  std::vector<const std::vector<uint32_t>*> sets_;
};

}  // namespace lathe::grammar
