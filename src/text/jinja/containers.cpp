#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace lathe::jinja {
namespace {

// Up to this many keys, comparing them all is quicker than hashing.
constexpr size_t kUnindexedKeys = 8;

size_t depth_around(const Value& item) {
  if (item.depth() >= kMaxValueDepth) fail("values nest more than {} deep", kMaxValueDepth);
  return item.depth() + 1;
}

size_t hash_key(const Value& key) {
  Budget::spend();
  if (const Text* text = key.text()) return std::hash<std::string_view>()(text->scan());
  if (key.is_number()) return std::hash<double>()(key.as_float());
  const List* list = key.list();
  if (key.dict() != nullptr || (list != nullptr && list->kind() != List::Kind::kTuple)) {
    fail("a {} cannot be a key", key.type_name());
  }
  size_t hash = 0;
  if (list != nullptr) {
    for (const Value& item : *list) hash = hash * 31 + hash_key(item);
  }
  return hash;
}

}  // namespace

struct List::Buffer {
  std::vector<Value> items;
  size_t depth = 1;
  bool used_up = false;
  Reservation memory;
};

Value List::Iterator::operator*() const {
  Budget::spend();
  return (*list)[index];
}

List List::tuple(std::initializer_list<Value> items) {
  List result(Kind::kTuple);
  for (const Value& item : items) result.push_back(item);
  return result;
}

size_t List::depth() const { return buffer_ == nullptr ? 1 : buffer_->depth; }

Value List::operator[](size_t index) const { return buffer_->items[begin_ + index]; }

List List::slice(size_t begin, size_t end) const {
  List part = *this;
  part.begin_ += begin;
  part.size_ = end - begin;
  return part;
}

List List::as(Kind kind) const {
  List result = *this;
  result.kind_ = kind;
  return result;
}

void List::push_back(Value item) {
  const size_t needed = depth_around(item);
  // A shared buffer never deepens. So it cannot come to hold itself, nor deepen what holds it.
  if (buffer_ == nullptr || begin_ + size_ != buffer_->items.size() ||
      (buffer_.use_count() > 1 && needed > buffer_->depth)) {
    auto own = std::make_shared<Buffer>();
    own->memory.grow(size_ * sizeof(Value));
    own->depth = depth();
    for (Value kept : *this) own->items.push_back(std::move(kept));
    buffer_ = std::move(own);
    begin_ = 0;
  }
  Budget::spend();
  buffer_->memory.grow(sizeof(Value));
  buffer_->depth = std::max(buffer_->depth, needed);
  buffer_->items.push_back(std::move(item));
  ++size_;
}

void List::use_up() const {
  if (buffer_ != nullptr && std::exchange(buffer_->used_up, true)) {
    fail("reading a generator twice is not supported; put it through `| list` first");
  }
}

struct Dict::Buffer {
  std::vector<Entry> entries;
  std::unordered_multimap<size_t, size_t> positions;  // by hash; empty while there are few keys
  size_t depth = 1;
  Reservation memory;

  template <class Matches, class Hash>
  Value* find(Matches matches, Hash hash) {
    if (positions.empty()) {
      for (auto& [key, value] : entries) {
        if (matches(key)) return &value;
      }
      return nullptr;
    }
    for (auto [at, end] = positions.equal_range(hash()); at != end; ++at) {
      if (matches(entries[at->second].first)) return &entries[at->second].second;
    }
    return nullptr;
  }

  Value* find(const Value& key, size_t hash) {
    return find([&](const Value& other) { return equal(key, other); }, [&] { return hash; });
  }
};

const std::vector<Dict::Entry>& Dict::entries() const {
  static const std::vector<Entry> none;
  return buffer_ == nullptr ? none : buffer_->entries;
}

size_t Dict::size() const { return entries().size(); }

size_t Dict::depth() const { return buffer_ == nullptr ? 1 : buffer_->depth; }

const Value* Dict::find(const Value& key) const {
  const size_t hash = hash_key(key);
  return buffer_ == nullptr ? nullptr : buffer_->find(key, hash);
}

const Value* Dict::find_name(std::string_view key) const {
  if (buffer_ == nullptr) return nullptr;
  Budget::spend_on_bytes(key.size());
  return buffer_->find(
      [&](const Value& other) { return other.text() != nullptr && other.text()->view() == key; },
      [&] { return std::hash<std::string_view>()(key); });
}

void Dict::set(Value key, Value value) {
  if (buffer_ == nullptr) buffer_ = std::make_shared<Buffer>();
  auto& [entries, positions, depth, memory] = *buffer_;
  depth = std::max({depth, depth_around(key), depth_around(value)});
  if (Value* present = buffer_->find(key, hash_key(key))) {
    *present = std::move(value);
    return;
  }
  memory.grow(sizeof(Entry) + 4 * sizeof(size_t));
  entries.emplace_back(std::move(key), std::move(value));
  if (entries.size() <= kUnindexedKeys) return;
  for (size_t i = positions.size(); i < entries.size(); ++i) {
    positions.emplace(hash_key(entries[i].first), i);
  }
}

}  // namespace lathe::jinja
