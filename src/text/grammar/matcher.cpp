#include "text/grammar/matcher.h"

#include <algorithm>

namespace lathe::grammar {
namespace {

constexpr size_t kMaxCachedMasks = 256;  // at most 8 MB with 128K tokens

}  // namespace

Matcher::Matcher(const Node& root, const TokenIndex& index, bool drops_space)
    : index_(index),
      state_(automaton_.start(root)),
      drops_space_(drops_space),
      path_(index.longest + 1) {}

const TokenSet& Matcher::allowed() {
  automaton_.start_token();
  const State state = blurred(state_, index_.longest);
  const auto known = masks_.find(state);
  return (known != masks_.end() ? known : masks_.emplace(state, find_allowed(state)).first)->second;
}

void Matcher::advance(Token token) {
  automaton_.start_token();
  const bool known = token >= 0 && static_cast<size_t>(token) < index_.pieces.size();
  std::string_view bytes = known ? index_.pieces[token] : std::string_view();
  if (drops_space_ && !bytes.empty()) {
    if (bytes.starts_with(' ')) bytes.remove_prefix(1);
    drops_space_ = false;
    forget_masks();
  }
  const State next = automaton_.read(state_, bytes);
  if (next == Automaton::kDead) fail("the reply's grammar does not allow token {}", token);
  state_ = automaton_.edit(next, [](Frame& frame) {
    frame.node->end_token(frame);
    return true;
  });
  if (masks_.size() >= kMaxCachedMasks || automaton_.is_full()) {
    forget_masks();
    state_ = automaton_.keep_only(state_);
  }
}

void Matcher::forget_masks() {
  masks_.clear();
  short_masks_.clear();
}

Matcher::State Matcher::blurred(State state, uint32_t horizon) {
  return automaton_.edit(state, [&](Frame& frame) {
    frame.node->blur(frame, horizon);
    return true;
  });
}

const TokenSet& Matcher::short_tokens(State state) {
  state = blurred(state, kShortToken);
  if (const auto known = short_masks_.find(state); known != short_masks_.end())
    return known->second;
  TokenSet tokens(index_.pieces.size());
  walk(index_.short_trie, state, tokens);
  return short_masks_.emplace(state, std::move(tokens)).first->second;
}

TokenSet Matcher::find_allowed(State state) {
  // A mask is the union of its threads' masks, so only some need to try the plain tokens.
  uint32_t room = 0;
  bool free_text = false;
  const State particular = automaton_.edit(state, [&](const Frame& frame) {
    free_text = free_text || frame.node->is_free_text(frame);
    const std::optional<uint32_t> own = frame.node->plain_room(frame);
    room = std::max(room, own.value_or(0));
    return !own || (drops_space_ && *own <= index_.longest);
  });
  TokenSet tokens = index_.plain_within(room);
  tokens.insert(short_tokens(particular));
  walk(index_.long_trie, particular, tokens);
  walk(index_.other_trie, state, tokens);
  if (free_text) {
    for (const Token token : index_.controls) tokens.insert(token);
  }
  if (automaton_.accepts(state)) {
    for (const Token token : index_.endings) tokens.insert(token);
  }
  if (tokens.empty()) fail("the model has no token for the text that the schema requires next");
  return tokens;
}

void Matcher::walk(const TokenTrie& trie, State start, TokenSet& tokens) {
  if (start == Automaton::kDead) return;
  path_[0] = start;
  const size_t end = trie.entries.size() - 1;
  for (size_t at = 0; at < end;) {
    const TokenTrie::Entry& entry = trie.entries[at];
    const bool dropped = drops_space_ && entry.depth == 0 && entry.byte == ' ';
    const State next = dropped ? start : automaton_.next(path_[entry.depth], entry.byte);
    if (next == Automaton::kDead) {
      at = entry.after;
      continue;
    }
    path_[entry.depth + 1] = next;
    const uint32_t last = trie.entries[++at].first_token;
    for (uint32_t slot = entry.first_token; slot < last; ++slot) tokens.insert(trie.tokens[slot]);
  }
}

}  // namespace lathe::grammar
