#include "text/grammar/distinct_items.h"

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/combinators.h"
#include "text/grammar/key_store.h"

namespace lathe::grammar {

DistinctItems::DistinctItems(std::vector<Kind> kinds, Counts size, Budget& budget)
    : kinds_(std::move(kinds)), size_(size) {
  std::erase_if(kinds_, [](const Kind& kind) {
    return std::ranges::any_of(kind, [](const Node* part) { return part->least_nesting() != 0; });
  });
  std::vector<Item> starts(kinds_.size());
  for (uint32_t kind = 0; kind < kinds_.size(); ++kind) starts[kind].kind = kind;
  is_satisfiable_ = size.min <= size.max && has_values(std::move(starts), size.min, budget);
}

Frame DistinctItems::frame_of(const Item& item) const {
  return Frame{kinds_[item.kind][item.part]}.with(item.words);
}

Moves DistinctItems::moves_of(const Item& item) const {
  const Frame frame = frame_of(item);
  Moves moves;
  frame.node->expand(frame, moves);
  return moves;
}

bool DistinctItems::is_whole(const Item& item) const {
  return item.part + 1 == kinds_[item.kind].size() && moves_of(item).ends;
}

std::vector<DistinctItems::Item> DistinctItems::readings(Item item) const {
  std::vector<Item> all = {item};
  while (item.part + 1 < kinds_[item.kind].size() && moves_of(item).ends) {
    ++item.part;
    item.words = {};
    all.push_back(item);
  }
  return all;
}

bool DistinctItems::read(Item& item, uint8_t byte, KeyStore& keys) const {
  Frame frame = frame_of(item);
  if (!moves_of(item).reads || !frame.node->step(frame, byte, keys)) return false;
  item.words = frame.load<decltype(item.words)>();
  return true;
}

void DistinctItems::note(Item& item, uint8_t byte, uint32_t text) {
  if (item.stage == Stage::kFirst) {
    const bool is_number = byte == '-' || (byte >= '0' && byte <= '9');
    item.stage = is_number ? Stage::kWhole : byte == '"' ? Stage::kQuoted : Stage::kOther;
  }
  if (item.stage == Stage::kWhole && byte == '.') item.stage = Stage::kDecimals;
  item.text = text;
  if (item.stage != Stage::kDecimals || (byte != '.' && byte != '0')) item.value = text;
}

// Beginnings of one length lead to different values.
bool DistinctItems::has_values(std::vector<Item> level, uint32_t count, Budget& budget) const {
  KeyStore keys;
  keys.set_recording(true);
  for (Item& item : level) item.text = item.value = 0;
  std::set<uint32_t> ended;
  while (!level.empty()) {
    std::set<uint32_t> values = ended;
    for (const Item& item : level) values.insert(item.value);
    budget.spend(values.size());
    if (values.size() >= count) return true;
    for (const Item& begun : std::exchange(level, {})) {
      for (const Item& item : readings(begun)) {
        budget.spend(256);
        if (is_whole(item)) ended.insert(item.value);
        for (uint32_t byte = 0; byte < 256; ++byte) {
          Item next = item;
          if (!read(next, byte, keys)) continue;
          budget.spend(4);
          note(next, byte, keys.extend(item.text, byte));
          level.push_back(next);
        }
      }
    }
  }
  return ended.size() >= count;
}

// Searches among the recorded texts, and stops at `enough`.
uint32_t DistinctItems::count_new_values(const Item& begun, uint32_t seen, uint32_t enough,
                                         KeyStore& keys) const {
  if (begun.value == KeyStore::kUnknown) {
    Budget unlimited(SIZE_MAX);
    return enough == 1 || has_values({begun}, enough, unlimited) ? enough : 1;
  }
  uint32_t count = 0;
  for (const Item& item : readings(begun)) {
    if (is_whole(item) && !keys.contains(seen, item.value)) return enough;
    for (uint32_t byte = 0; byte < 256; ++byte) {
      Item next = item;
      if (!read(next, byte, keys)) continue;
      note(next, byte, keys.find(item.text, byte));
      count += count_new_values(next, seen, enough - count, keys);
      if (count == enough) return count;
    }
  }
  return count;
}

// An item that has ended within the same token was not recorded, and may be any that never was.
bool DistinctItems::has_new_value(const Item& begun, uint32_t seen, KeyStore& keys) const {
  const uint32_t enough = keys.contains(seen, KeyStore::kUnknown) ? 2 : 1;
  return count_new_values(begun, seen, enough, keys) == enough;
}

bool DistinctItems::can_only_close(const Item& item, KeyStore& keys) const {
  for (uint32_t byte = 0; byte < 256; ++byte) {
    if (Item next = item; byte != '"' && read(next, byte, keys)) return false;
  }
  return true;
}

bool DistinctItems::is_unhindered(const State& state) {
  return state.is_new != 0 || (state.item.stage == Stage::kQuoted && state.has_used_up == 0);
}

void DistinctItems::expand(const Frame& frame, Moves& moves) const {
  State state = frame.load<State>();
  moves.ends = state.phase == Phase::kClosed;
  moves.reads = !moves.ends;
  if (state.phase == Phase::kItem && kinds_[state.item.kind].size() > 1) {
    for (const Item& item : readings(state.item)) {
      state.item = item;
      moves.forks.push_back(frame.with(state));
    }
  }
  if ((state.phase != Phase::kOpened && state.phase != Phase::kAfterComma) || size_.max == 0)
    return;
  for (state = state.in(Phase::kItem); state.item.kind < kinds_.size(); ++state.item.kind) {
    moves.forks.push_back(frame.with(state));
  }
}

bool DistinctItems::step(Frame& frame, uint8_t byte, KeyStore& keys) const {
  auto state = frame.load<State>();
  if (state.phase == Phase::kItem) {
    if (const Item before = state.item; read(state.item, byte, keys)) {
      if (before.stage == Stage::kQuoted && is_whole(state.item) && can_only_close(before, keys))
        state.has_used_up = 1;
      note(state.item, byte, keys.extend(state.item.text, byte));
      state.is_new = keys.is_extended(state.item.text) ? 0 : 1;
      frame.store(state);
      return has_new_value(state.item, state.seen, keys);
    }
    if (!is_whole(state.item) || keys.contains(state.seen, state.item.value)) return false;
    ++state.count;
    state.seen = keys.with(state.seen, state.item.value);
    state = state.in(Phase::kAfterItem);
  }
  const bool taken = punctuate(state, byte, frame.depth, keys);
  frame.store(state);
  return taken;
}

bool DistinctItems::punctuate(State& state, uint8_t byte, uint32_t depth, KeyStore& keys) const {
  if (state.phase == Phase::kStart) {
    state.phase = Phase::kOpened;
    return byte == '[';
  }
  if (is_json_space(byte)) return add_space(state.spaces, depth);
  if (byte == ']' && state.phase != Phase::kAfterComma) {
    return std::exchange(state, {Phase::kClosed}).count >= size_.min;
  }
  if (byte != ',' || state.phase != Phase::kAfterItem || state.count == size_.max) return false;
  state = state.in(Phase::kAfterComma);
  for (uint32_t kind = 0; kind < kinds_.size(); ++kind) {
    if (has_new_value({kind}, state.seen, keys)) return true;
  }
  return false;
}

std::optional<uint32_t> DistinctItems::plain_room(const Frame& frame) const {
  const auto state = frame.load<State>();
  if (state.phase != Phase::kItem) return std::nullopt;
  const Frame part = frame_of(state.item);
  const std::optional<uint32_t> room = part.node->plain_room(part);
  return is_unhindered(state) || room == kUnbounded ? room : std::nullopt;
}

// A plain token cannot close a string, so all the items share their walks over those.
void DistinctItems::blur(Frame& frame, uint32_t horizon) const {
  const auto state = frame.load<State>();
  if (horizon != kShortToken || state.phase != Phase::kItem || state.item.stage != Stage::kQuoted ||
      !is_unhindered(state) || is_whole(state.item)) {
    return;
  }
  Frame part = frame_of(state.item);
  part.node->blur(part, horizon);
  Item item = state.item;
  item.words = part.load<decltype(item.words)>();
  item.text = item.value = KeyStore::kUnknown;
  frame.store(State{.phase = Phase::kItem, .item = item});
}

}  // namespace lathe::grammar
