#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

namespace lathe::grammar {

// Numbers the keys that a reply has written, and sets of numbers, so that a frame of fixed size can
// tell a key that its object already has. The empty key and the empty set are both 0.
class KeyStore {
 public:
  // A key that is none of those written so far.
  static constexpr uint32_t kUnknown = UINT32_MAX;

  KeyStore();

  // Only the reply's own text is recorded. The tokens that a mask merely tries all lead to
  // `kUnknown`, and so share their states.
  void set_recording(bool recording) { recording_ = recording; }
  uint32_t extend(uint32_t key, uint8_t byte);

  uint32_t with(uint32_t set, uint32_t member);
  bool contains(uint32_t set, uint32_t member) const;

 private:
  bool recording_ = false;
  std::unordered_map<uint64_t, uint32_t> keys_;  // by the shorter key and the last byte
  std::map<std::vector<uint32_t>, uint32_t> set_ids_;
  std::vector<const std::vector<uint32_t>*> sets_;
};

}  // namespace lathe::grammar
