#include "engine/drafting/lookup.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace lathe {
namespace {

constexpr std::array<size_t, 5> kIndexedLengths{1, 2, 3, 5, 8};
// A newer n-gram takes the slot of an older one, so short texts get ample room.
constexpr size_t kFewestIndexSlots = size_t{1} << 16;

// Each class of matches begins at that length, and starts out with that chance.
constexpr std::array<std::pair<size_t, double>, 8> kMatchClasses{
    {{1, 0.1}, {2, 0.25}, {3, 0.4}, {4, 0.55}, {6, 0.7}, {8, 0.8}, {16, 0.9}, {32, 0.95}}};
constexpr size_t kLongestMatch = kMatchClasses.back().first;

// After an edit, a copy goes on a little past where it broke off, which the index may not point to.
constexpr size_t kShortestCopy = 8;
constexpr size_t kLongestEdit = 24;

size_t match_class(size_t length) {
  size_t index = kMatchClasses.size() - 1;
  while (kMatchClasses[index].first > length) --index;
  return index;
}

// Calls `visit(slot)` for each indexed n-gram that `text` ends with.
template <class Visit>
void visit_slots(std::span<uint32_t> index, std::span<const Token> text, const Visit& visit) {
  uint64_t hash = 1;
  size_t hashed = 0;
  for (const size_t length : kIndexedLengths) {
    if (length > text.size()) return;
    for (; hashed < length; ++hashed) {
      hash = (hash + static_cast<uint32_t>(text[text.size() - 1 - hashed])) * 0x9E3779B97F4A7C15;
    }
    visit(index[(hash >> 32) & (index.size() - 1)]);
  }
}

// How many of the tokens before `next` are those that `text` ends with.
size_t match_length(std::span<const Token> text, size_t next) {
  const size_t most = std::min(next, kLongestMatch);
  size_t length = 0;
  while (length < most && text[next - 1 - length] == text[text.size() - 1 - length]) ++length;
  return length;
}

}  // namespace

Lookup::Lookup() {
  for (const auto& [length, prior] : kMatchClasses) rates_.emplace_back(prior);
}

void Lookup::build_index(std::span<const Token> text) {
  const size_t entries = (text.size() + 1) * kIndexedLengths.size();
  index_.assign(std::max(std::bit_ceil(2 * entries), kFewestIndexSlots), 0);
  for (size_t next = 1; next <= text.size(); ++next) {
    visit_slots(index_, text.first(next), [&](uint32_t& slot) { slot = next; });
  }
}

void Lookup::take_last(std::span<const Token> text) {
  if (text.size() * kIndexedLengths.size() > index_.size())
    build_index(text.first(text.size() - 1));
  Match best;
  const auto consider = [&](size_t next) {
    const size_t length = next < text.size() ? match_length(text, next) : 0;
    if (length > best.length) best = {next, length};
  };
  if (match_.length > 0) {
    const bool hit = text[match_.next] == text.back();
    rates_[match_class(match_.length)].note(hit);
    if (hit) consider(match_.next + 1);
    if (!hit && match_.length >= kShortestCopy) broke_at_ = match_.next;
  }
  for (size_t skipped = 1; broke_at_ > 0 && skipped <= kLongestEdit; ++skipped) {
    consider(broke_at_ + skipped);
  }
  visit_slots(index_, text, [&](uint32_t& slot) { consider(std::exchange(slot, text.size())); });
  match_ = best;
}

Lookup::Guess Lookup::guess(std::span<const Token> text, size_t most) {
  // How well a prompt repeats itself says little of the reply.
  if (seen_ == 0 && !text.empty()) seen_ = text.size() - 1;
  while (seen_ < text.size()) take_last(text.first(++seen_));

  Guess guess;
  for (size_t i = 0; match_.length > 0 && i < most; ++i) {
    // A match may run on into its own guesses, as a repeated pattern does.
    const size_t source = match_.next + i;
    const Token token = source < text.size() ? text[source] : guess.tokens[source - text.size()];
    if (token < 0) break;
    guess.tokens.push_back(token);
    guess.chances.push_back(rates_[match_class(match_.length + i)].chance());
  }
  return guess;
}

}  // namespace lathe
