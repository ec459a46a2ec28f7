#include "text/grammar/key_store.h"

#include <algorithm>
#include <utility>

namespace lathe::grammar {

KeyStore::KeyStore() { sets_.push_back(&set_ids_.try_emplace({}, 0).first->first); }

uint32_t KeyStore::extend(uint32_t key, uint8_t byte) {
  const uint64_t link = uint64_t{key} << 8 | byte;
  if (recording_) return keys_.try_emplace(link, keys_.size() + 1).first->second;
  const auto found = keys_.find(link);
  return found == keys_.end() ? kUnknown : found->second;
}

uint32_t KeyStore::with(uint32_t set, uint32_t member) {
  std::vector<uint32_t> members = *sets_[set];
  members.insert(std::lower_bound(members.begin(), members.end(), member), member);
  const auto [entry, is_new] = set_ids_.try_emplace(std::move(members), sets_.size());
  if (is_new) sets_.push_back(&entry->first);
  return entry->second;
}

bool KeyStore::contains(uint32_t set, uint32_t member) const {
  return std::binary_search(sets_[set]->begin(), sets_[set]->end(), member);
}

}  // namespace lathe::grammar
