#include "text/grammar/grammar.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer.h"

namespace lathe {

Grammar::Grammar(const Pattern& pattern, const Tokenizer& tokenizer, bool drops_first_space)
    : pattern_(pattern),
      index_(tokenizer.token_index()),
      drops_first_space_(drops_first_space && tokenizer.adds_space_prefix()) {
  if (!pattern.node().fits(0)) fail<SchemaError>("no reply can satisfy the schema or grammar");
  if (index_->endings.empty()) {
    fail<SchemaError>("the model has no token that ends a reply, so no format can be enforced");
  }
}

GrammarState::GrammarState(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)),
      index_(*grammar_->index_),
      state_(automaton_.start(grammar_->pattern_.node())),
      drops_space_(grammar_->drops_first_space_),
      path_(index_.longest + 1) {}

void GrammarState::mask(std::span<float> logits) {
  automaton_.start_token();
  const State state = blurred(state_, std::max(index_.longest, grammar::kShortToken + 1));
  auto known = masks_.find(state);
  if (known == masks_.end()) known = masks_.emplace(state, find_allowed(state)).first;
  known->second.keep_in(logits);
}

void GrammarState::advance(Token token) {
  constexpr size_t kMaxCachedMasks = 256;  // at most 8 MB with 128K tokens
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
  state_ = automaton_.edit(next, [](grammar::Frame& frame) {
    frame.node->end_token(frame);
    return true;
  });
  if (masks_.size() >= kMaxCachedMasks || automaton_.is_full()) {
    forget_masks();
    state_ = automaton_.keep_only(state_);
  }
}

void GrammarState::forget_masks() {
  masks_.clear();
  short_masks_.clear();
}

GrammarState::State GrammarState::blurred(State state, uint32_t horizon) {
  return automaton_.edit(state, [&](grammar::Frame& frame) {
    frame.node->blur(frame, horizon);
    return true;
  });
}

const grammar::TokenSet& GrammarState::short_tokens(State state) {
  state = blurred(state, grammar::kShortToken);
  if (const auto known = short_masks_.find(state); known != short_masks_.end())
    return known->second;
  TokenSet tokens(index_.pieces.size());
  walk(index_.short_trie, state, tokens);
  return short_masks_.emplace(state, std::move(tokens)).first->second;
}

grammar::TokenSet GrammarState::find_allowed(State state) {
  // A mask is the union of its threads' masks, so only some need to try the plain tokens.
  uint32_t room = 0;
  bool free_text = false;
  const State particular = automaton_.edit(state, [&](const grammar::Frame& frame) {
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
  if (tokens.empty())
    fail("the model has no token for the text that the schema or grammar requires next");
  return tokens;
}

void GrammarState::walk(const grammar::TokenTrie& trie, State start, TokenSet& tokens) {
  if (start == Automaton::kDead) return;
  path_[0] = start;
  const size_t end = trie.entries.size() - 1;
  for (size_t at = 0; at < end;) {
    const grammar::TokenTrie::Entry& entry = trie.entries[at];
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

}  // namespace lathe
