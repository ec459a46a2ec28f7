#include "text/grammar/key_store.h"

#include <algorithm>
#include <utility>

namespace lathe::grammar {

KeyStore::KeyStore() { sets_.push_back(&set_ids_.try_emplace({}, 0).first->first); }

uint32_t KeyStore::extend(uint32_t key, uint8_t byte) {
  if (!recording_) return find(key, byte);
  const auto [entry, is_new] = keys_.try_emplace(uint64_t{key} << 8 | byte, extended_.size());
  if (is_new) extended_.push_back(false);
  extended_[key] = true;
  return entry->second;
}

uint32_t KeyStore::find(uint32_t key, uint8_t byte) const {
  const auto found = keys_.find(uint64_t{key} << 8 | byte);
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
