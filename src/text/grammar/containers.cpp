#include "text/grammar/containers.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/strings.h"
#include "text/grammar/combinators.h"
#include "text/grammar/key_store.h"

namespace lathe::grammar {
namespace {

// A model that overlooks a required member cannot close its object, and would add keys for ever.
constexpr uint32_t kMaxEarlyKeys = 8;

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

KeyedValues::KeyedValues(Members members)
    : names_(transformed(members.declared, &Member::key)),
      slots_(members.declared.size()),
      in_order_(members.in_order),
      key_reader_(std::move(members.key_reader)),
      key_end_(members.key_end),
      size_(members.size),
      keys_may_run_out_(members.keys_may_run_out),
      keys_suffice_(members.keys_suffice) {
  for (uint32_t place = 0; place < members.declared.size(); ++place) {
    const Member& member = members.declared[place];
    slots_[names_.index_of(member.key)] = {member.value, member.early_value, member.required, place,
                                           required_};
    required_ += member.required ? 1 : 0;
  }
  for (const Member& other : members.others) slots_.push_back({other.value, other.early_value});
}

uint32_t KeyedValues::others_nesting() const {
  uint32_t deepest = slots_.size() == names_.size() ? kNever : 0;
  for (size_t at = names_.size(); at < slots_.size(); ++at) {
    deepest = std::max(deepest, slots_[at].value->nesting);
  }
  return deepest;
}

bool KeyedValues::takes_any_member(uint32_t depth) const {
  const auto fits = [&](const Slot& slot) { return slot.value->fits(depth + 1); };
  return size_.max > 0 && (depth + others_nesting() < kMaxNesting ||
                           std::any_of(slots_.begin(), slots_.begin() + names_.size(), fits));
}

const Node* KeyedValues::value_at(const State& state) const {
  const Slot& slot = slots_[state.member];
  const bool early = slot.early_value != nullptr &&
                     slot.early_value->nesting == slot.value->nesting && !has_required(state);
  return early ? slot.early_value : slot.value;
}

KeyedValues::State KeyedValues::before_key(const State& state, uint32_t depth) const {
  State next = state.in(Phase::kKey);
  const bool overdue = (in_order_ || state.early == kMaxEarlyKeys) && !has_required(state);
  if (depth + others_nesting() >= kMaxNesting || overdue || !has_room(state))
    next.key = kNoOtherKey;
  return next;
}

// Whether the least size can be reached without the members that this one passes over.
bool KeyedValues::leaves_enough(const State& state, const Slot& slot, uint32_t depth) const {
  if (state.count + 1 >= size_.min) return true;
  if (keys_suffice_ && depth + others_nesting() < kMaxNesting) return true;
  const auto later = std::count_if(
      slots_.begin(), slots_.begin() + names_.size(),
      [&](const Slot& other) { return other.place > slot.place && other.value->fits(depth + 1); });
  return state.count + 1 + later >= size_.min;
}

// Whether a further key that begins so is still to be had. It searches among the recorded ones.
bool KeyedValues::has_new_key(uint32_t seen, uint32_t key, StringReader::Cursor cursor,
                              const KeyStore& keys) const {
  if (keys.contains(seen, KeyStore::kUnknown)) return false;  // that may have been the last
  if (key == KeyStore::kUnknown) return true;
  if (key_reader_->can_end(cursor) && !keys.contains(seen, names_.size() + key)) return true;
  for (uint32_t byte = 0; byte < 256; ++byte) {
    StringReader::Cursor next = cursor;
    if (key_reader_->step(next, byte) && has_new_key(seen, keys.find(key, byte), next, keys))
      return true;
  }
  return false;
}

bool KeyedValues::can_name(const State& state, uint32_t depth, const KeyStore& keys) const {
  if (state.key != kNoOtherKey && !names_.is_whole(state.name) &&
      (!keys_may_run_out_ || has_new_key(state.seen, state.key, state.cursor, keys))) {
    return true;
  }
  for (uint32_t member = state.name.before; member < names_.end(state.name); ++member) {
    const Slot& slot = slots_[member];
    if (in_order_ && (slot.place < state.passed || slot.required_before > state.required)) continue;
    if (!slot.value->fits(depth + 1) || keys.contains(state.seen, member)) continue;
    if ((slot.required || has_room(state)) && (!in_order_ || leaves_enough(state, slot, depth)))
      return true;
  }
  return false;
}

bool KeyedValues::read_key(State& state, uint8_t byte, uint32_t depth, KeyStore& keys) const {
  state.name = names_.narrow(state.name, byte);
  if (names_.is_whole(state.name)) {
    if (!can_name(state, depth, keys)) return false;
    end_key(state, state.name.before, state.name.before, keys);
    return true;
  }
  if (state.key == kNoOtherKey) return can_name(state, depth, keys);
  if (byte == key_end_ && names_.is_empty(state.name) && key_reader_->can_end(state.cursor)) {
    // Two keys in one token that were never recorded might be the same.
    if (keys.contains(state.seen, KeyStore::kUnknown)) return false;
    const uint32_t id = state.key == KeyStore::kUnknown ? state.key : names_.size() + state.key;
    if (keys.contains(state.seen, id)) return false;
    end_key(state, names_.size() + key_reader_->label(state.cursor), id, keys);
    return true;
  }
  state.key = key_reader_->step(state.cursor, byte) ? keys.extend(state.key, byte) : kNoOtherKey;
  return can_name(state, depth, keys);
}

void KeyedValues::end_key(State& state, uint32_t member, uint32_t id, KeyStore& keys) const {
  state = state.in(Phase::kAfterKey);
  state.seen = keys.with(state.seen, id);
  state.member = member;
  if (slots_[member].required) ++state.required;
  ++state.count;
  if (member >= names_.size()) {
    if (!has_required(state)) ++state.early;
  } else if (in_order_) {
    state.passed = slots_[member].place;
  }
}

uint32_t KeyedValues::least_nesting() const {
  if (std::max(required_, size_.min) > size_.max) return kNever;
  uint32_t deepest = 0;
  std::vector<uint32_t> optional;
  for (const Slot& slot : std::span(slots_).first(names_.size())) {
    if (slot.required) deepest = std::max(deepest, slot.value->nesting);
    if (!slot.required && size_.min > required_) optional.push_back(slot.value->nesting);
  }
  if (size_.min > required_) {
    const size_t lacking = size_.min - required_;
    std::ranges::sort(optional);
    deepest =
        std::max(deepest, std::min(lacking <= optional.size() ? optional[lacking - 1] : kNever,
                                   keys_suffice_ ? others_nesting() : kNever));
  }
  return std::min(deepest + 1, kNever);
}

std::optional<uint32_t> KeyedValues::plain_room(const Frame& frame) const {
  const auto state = frame.load<State>();
  if (state.phase != Phase::kKey || state.key == kNoOtherKey) return std::nullopt;
  const std::optional<uint32_t> room = key_reader_->plain_room(state.cursor);
  return room == kUnbounded ? room : std::nullopt;  // a key that fills its room may be taken
}

void ObjectValue::expand(const Frame& frame, Moves& moves) const {
  const auto state = frame.load<State>();
  moves.ends = state.phase == Phase::kClosed;
  moves.reads = !moves.ends;
  if (state.phase != Phase::kAfterColon) return;
  moves.starts = {value_at(state)};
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
    return is_complete(std::exchange(state, {Phase::kClosed}));
  }
  const bool opens_key = byte == '"' && (phase == Phase::kOpened || phase == Phase::kAfterComma);
  if (!opens_key && (byte != ',' || phase != Phase::kAfterValue)) return false;
  const State opened = before_key(state, depth);
  state = opens_key ? opened : state.in(Phase::kAfterComma);
  return can_name(opened, depth, keys);
}

bool BareKeyObject::step(Frame& frame, uint8_t byte, KeyStore& keys) const {
  auto state = frame.load<State>();
  const bool awaits_key = state.phase == Phase::kOpened || state.phase == Phase::kAfterComma;
  if (awaits_key && byte != '}' && !is_json_space(byte)) state = before_key(state, frame.depth);
  const bool taken = state.phase == Phase::kKey ? read_key(state, byte, frame.depth, keys)
                                                : punctuate(state, byte, frame.depth, keys);
  if (state.phase == Phase::kAfterKey) state.phase = Phase::kAfterColon;
  frame.store(state);
  return taken;
}

void TaggedArguments::expand(const Frame& frame, Moves& moves) const {
  const auto state = frame.load<State>();
  if (state.phase == Phase::kKey) {
    moves.reads = true;
  } else if (state.phase == Phase::kAfterKey || state.phase == Phase::kAfterLastKey) {
    moves.starts = {value_at(state)};
    moves.nests = true;
    const bool last = state.phase == Phase::kAfterLastKey;
    moves.resume = frame.with(state.in(last ? Phase::kAfterLastValue : Phase::kAfterValue));
  } else if (state.phase == Phase::kAfterLastValue) {
    moves.ends = true;
    if (reopening_ != nullptr) moves.starts = {key_open_};
  } else {
    moves.ends = is_complete(state);
    const bool first = state.phase == Phase::kStart;
    if (first && !takes_any_member(frame.depth)) return;
    moves.starts = {key_open_};
    if (reopening_ != nullptr && !first && !moves.ends) moves.starts.push_back(reopening_);
    moves.resume = frame.with(before_key(state, frame.depth));
  }
}

bool TaggedArguments::step(Frame& frame, uint8_t byte, KeyStore& keys) const {
  auto state = frame.load<State>();
  if (!read_key(state, byte, frame.depth, keys)) return false;
  if (state.phase == Phase::kAfterKey &&
      !can_name(before_key(state, frame.depth), frame.depth, keys)) {
    state.phase = Phase::kAfterLastKey;
  }
  frame.store(state);
  return true;
}

}  // namespace lathe::grammar
