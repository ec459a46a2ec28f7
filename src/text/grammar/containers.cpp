#include "text/grammar/containers.h"

#include <algorithm>

#include "text/grammar/combinators.h"
#include "text/grammar/key_store.h"

namespace lathe::grammar {
namespace {

// A model that overlooks a required member cannot close its object, and would add keys for ever.
constexpr uint32_t kMaxEarlyKeys = 8;

// Leaves room for a line break and an indent of four, but not for a reply that is all spaces.
bool add_space(uint32_t& spaces, uint32_t depth) { return ++spaces <= 8 + 4 * depth; }

std::vector<std::string> names_of(const std::map<std::string, ObjectValue::Member>& members) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const auto& [name, member] : members) names.push_back(name);
  return names;
}

}  // namespace

const Node* ArrayValue::item(size_t index) const {
  return items_[std::min(index, items_.size() - 1)];
}

void ArrayValue::expand(const Frame& frame, Moves& moves) const {
  const auto state = frame.load<State>();
  moves.ends = state.phase == Phase::kClosed;
  moves.reads = !moves.ends;
  if (state.phase != Phase::kOpened && state.phase != Phase::kAfterComma) return;
  if (state.count == size_.max) return;
  // Counting stops where it no longer matters, so that later items share their states.
  const bool counts =
      size_.max != kUnbounded || state.count < size_.min || state.count + 1 < items_.size();
  moves.starts = {item(state.count)};
  moves.nests = true;
  moves.resume = frame.with(State{Phase::kAfterItem, state.count + (counts ? 1 : 0)});
}

bool ArrayValue::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  auto state = frame.load<State>();
  bool taken = false;
  if (state.phase == Phase::kStart) {
    taken = byte == '[';
    state.phase = Phase::kOpened;
  } else if (is_json_space(byte)) {
    taken = add_space(state.spaces, frame.depth);
  } else if (byte == ',' && state.phase == Phase::kAfterItem) {
    taken = state.count < size_.max && item(state.count)->fits(frame.depth + 1);
    state = {Phase::kAfterComma, state.count};
  } else if (byte == ']' && state.phase != Phase::kAfterComma) {
    taken = state.count >= size_.min;
    state = {Phase::kClosed};
  }
  frame.store(state);
  return taken;
}

uint32_t ArrayValue::least_nesting() const {
  if (size_.min > size_.max) return kNever;
  uint32_t deepest = 0;
  for (size_t index = 0; index < std::min<size_t>(size_.min, items_.size()); ++index) {
    deepest = std::max(deepest, items_[index]->nesting);
  }
  return std::min(deepest + 1, kNever);
}

ObjectValue::ObjectValue(const std::map<std::string, Member>& members, const Node* others,
                         std::shared_ptr<const StringReader> key_reader)
    : names_(names_of(members)), key_reader_(std::move(key_reader)) {
  for (const auto& [name, member] : members) {
    members_.push_back(member);
    required_ += member.required ? 1 : 0;
  }
  members_.push_back({others, false});
}

void ObjectValue::expand(const Frame& frame, Moves& moves) const {
  const auto state = frame.load<State>();
  moves.ends = state.phase == Phase::kClosed;
  moves.reads = !moves.ends;
  if (state.phase != Phase::kAfterColon) return;
  moves.starts = {members_[state.member].value};
  moves.nests = true;
  moves.resume = frame.with(state.in(Phase::kAfterValue));
}

bool ObjectValue::step(Frame& frame, uint8_t byte, KeyStore& keys) const {
  auto state = frame.load<State>();
  const bool taken = state.phase == Phase::kKey ? read_key(state, byte, frame.depth, keys)
                                                : punctuate(state, byte, frame.depth, keys);
  frame.store(state);
  return taken;
}

bool ObjectValue::punctuate(State& state, uint8_t byte, uint32_t depth,
                            const KeyStore& keys) const {
  const Phase phase = state.phase;
  if (phase == Phase::kStart) {
    state.phase = Phase::kOpened;
    return byte == '{';
  }
  if (is_json_space(byte)) return add_space(state.spaces, depth);
  state.spaces = 0;
  if (phase == Phase::kAfterKey) {
    state.phase = Phase::kAfterColon;
    return byte == ':';
  }
  if (byte == '}' && (phase == Phase::kOpened || phase == Phase::kAfterValue)) {
    return std::exchange(state, {Phase::kClosed}).required == required_;
  }
  const bool opens_key = byte == '"' && (phase == Phase::kOpened || phase == Phase::kAfterComma);
  if (!opens_key && (byte != ',' || phase != Phase::kAfterValue)) return false;
  state.phase = opens_key ? Phase::kKey : Phase::kAfterComma;
  const Node* others = members_.back().value;
  const bool overdue = state.early == kMaxEarlyKeys && state.required < required_;
  if (others == nullptr || !others->fits(depth + 1) || overdue) state.key = kNoOtherKey;
  return can_name(state, depth, keys);
}

// Whether the key so far can become one that the object still takes.
bool ObjectValue::can_name(const State& state, uint32_t depth, const KeyStore& keys) const {
  if (state.key != kNoOtherKey && !names_.is_whole(state.name)) return true;
  for (uint32_t member = state.name.before; member < names_.end(state.name); ++member) {
    if (members_[member].value->fits(depth + 1) && !keys.contains(state.seen, member)) return true;
  }
  return false;
}

bool ObjectValue::read_key(State& state, uint8_t byte, uint32_t depth, KeyStore& keys) const {
  state.name = names_.narrow(state.name, byte);
  if (names_.is_whole(state.name)) {
    if (!can_name(state, depth, keys)) return false;
    end_key(state, state.name.before, state.name.before, keys);
    return true;
  }
  if (state.key == kNoOtherKey) return can_name(state, depth, keys);
  if (byte == '"' && key_reader_->can_end(state.cursor)) {
    // Two keys in one token that were never recorded might be the same.
    if (keys.contains(state.seen, KeyStore::kUnknown)) return false;
    const uint32_t id = state.key == KeyStore::kUnknown ? state.key : names_.size() + state.key;
    if (keys.contains(state.seen, id)) return false;
    end_key(state, names_.size(), id, keys);
    return true;
  }
  state.key = key_reader_->step(state.cursor, byte) ? keys.extend(state.key, byte) : kNoOtherKey;
  return can_name(state, depth, keys);
}

void ObjectValue::end_key(State& state, uint32_t member, uint32_t id, KeyStore& keys) const {
  state = state.in(Phase::kAfterKey);
  state.seen = keys.with(state.seen, id);
  state.member = member;
  if (members_[member].required) ++state.required;
  if (member == names_.size() && state.required < required_) ++state.early;
}

uint32_t ObjectValue::least_nesting() const {
  uint32_t deepest = 0;
  for (const Member& member : members_) {
    if (member.required) deepest = std::max(deepest, member.value->nesting);
  }
  return std::min(deepest + 1, kNever);
}

std::optional<uint32_t> ObjectValue::plain_room(const Frame& frame) const {
  const auto state = frame.load<State>();
  if (state.phase != Phase::kKey || state.key == kNoOtherKey) return std::nullopt;
  return key_reader_->plain_room(state.cursor);
}

}  // namespace lathe::grammar
