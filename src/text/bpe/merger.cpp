#include "text/bpe/merger.h"

#include <algorithm>
#include <functional>

#include "base/utf8.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

constexpr int32_t kNoSymbol = -1;

size_t hash_pair(Token left, Token right) {
  const uint64_t pair = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
  return (pair * 0x9E3779B97F4A7C15) >> 36;  // Fibonacci hashing: the high bits are the good ones
}

// Both sides of each cut of a token are hashed. A million tokens of 40 bytes stay below the limit.
void check_work_of_cutting(const Vocabulary& vocabulary) {
  constexpr size_t kMostHashedBytes = size_t{1} << 31;
  size_t hashed_bytes = 0;
  for (Token token = 0; token < static_cast<Token>(vocabulary.size()); ++token) {
    hashed_bytes += vocabulary.spelling(token).size() * vocabulary.spelling(token).size();
  }
  if (hashed_bytes > kMostHashedBytes)
    fail("the vocabulary has too many long tokens for its merges to be derived from its scores");
}

}  // namespace

Merger::Merger(const Spec& spec, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      alphabet_(spec.alphabet),
      ignore_merges_(spec.pre.ignore_merges),
      byte_fallback_(spec.byte_fallback),
      fuse_unknown_(spec.fuse_unknown),
      unknown_(spec.unknown) {
  if (spec.merges.empty()) {
    derive_merges(spec.scores);
  } else {
    list_merges(spec.merges);
  }
  index_ = HashIndex(merges_.size());
  for (size_t at = 0; at < merges_.size(); ++at) {
    const Merge& merge = merges_[at];
    index_.slot(hash_pair(merge.left, merge.right), [&](int32_t other) {
      return merges_[other].left == merge.left && merges_[other].right == merge.right;
    }) = static_cast<int32_t>(at);
  }
}

void Merger::list_merges(const StringList& merges) {
  merges_.reserve(merges.size() / 2);
  std::string joined;
  for (size_t rank = 0; rank < merges.size() / 2; ++rank) {
    const std::string_view left = merges[2 * rank];
    const std::string_view right = merges[2 * rank + 1];
    joined.assign(left).append(right);
    const Merge merge = {vocabulary_.find(left), vocabulary_.find(right), vocabulary_.find(joined),
                         static_cast<uint32_t>(rank)};
    if (merge.left == kNoToken || merge.right == kNoToken || merge.result == kNoToken) {
      fail("the merge of {} and {} needs a token that is not in the vocabulary", excerpt(left),
           excerpt(right));
    }
    if (vocabulary_.is_text(merge.result)) merges_.push_back(merge);
  }
}

// SentencePiece joins any two neighbours that spell a token, the best score first.
void Merger::derive_merges(const std::vector<float>& scores) {
  check_work_of_cutting(vocabulary_);
  std::vector<float> ranking = scores;
  std::ranges::sort(ranking, std::greater());
  // A converter that had no scores writes one for all. Training numbers tokens as it merges them.
  const bool by_id = !ranking.empty() && ranking.front() == ranking.back();
  for (Token token = 0; token < static_cast<Token>(scores.size()); ++token) {
    if (!vocabulary_.is_text(token)) continue;
    const auto place =
        std::lower_bound(ranking.begin(), ranking.end(), scores[token], std::greater());
    const auto rank = static_cast<uint32_t>(by_id ? token : place - ranking.begin());
    const std::string_view text = vocabulary_.spelling(token);
    for (size_t cut = 1; cut < text.size(); ++cut) {
      const Token left = vocabulary_.find(text.substr(0, cut));
      const Token right = left == kNoToken ? kNoToken : vocabulary_.find(text.substr(cut));
      if (right != kNoToken) merges_.push_back({left, right, token, rank});
    }
    if (merges_.size() > kMaxMerges) fail("there are more than {} merges", kMaxMerges);
  }
}

const Merger::Merge* Merger::merge_at(const std::vector<Symbol>& symbols, int32_t position) const {
  if (position == kNoSymbol) return nullptr;
  const Symbol& symbol = symbols[position];
  if (symbol.token == kNoToken || symbol.next == kNoSymbol) return nullptr;
  const Token right = symbols[symbol.next].token;
  const int32_t found = index_.find(hash_pair(symbol.token, right), [&](int32_t at) {
    return merges_[at].left == symbol.token && merges_[at].right == right;
  });
  return found == HashIndex::kAbsent ? nullptr : &merges_[found];
}

void Merger::start_symbols(std::string_view word, std::vector<Symbol>& symbols) const {
  symbols.clear();
  const auto push = [&](Token token) {
    const auto position = static_cast<int32_t>(symbols.size());
    symbols.push_back({token, position - 1, position + 1});
  };
  const auto has_token = [&](char byte) { return vocabulary_.byte_token(byte) != kNoToken; };
  const bool bytes = alphabet_ == Alphabet::kBytes;
  while (!word.empty()) {
    const std::string_view unit = word.substr(0, bytes ? 1 : utf8::first_character(word).size);
    word.remove_prefix(unit.size());
    if (const Token token = bytes ? vocabulary_.byte_token(unit[0]) : vocabulary_.find_text(unit);
        token != kNoToken) {
      push(token);
    } else if (byte_fallback_ && std::ranges::all_of(unit, has_token)) {
      for (const char byte : unit) push(vocabulary_.byte_token(byte));
    } else if (unknown_ &&
               !(fuse_unknown_ && !symbols.empty() && symbols.back().token == unknown_)) {
      push(*unknown_);
    }
  }
  if (!symbols.empty()) symbols.back().next = kNoSymbol;
}

void Merger::merge_symbols(Scratch& scratch) const {
  std::vector<Symbol>& symbols = scratch.symbols;
  std::vector<uint64_t>& queue = scratch.queue;
  const auto offer = [&](int32_t position) {
    if (const Merge* merge = merge_at(symbols, position)) {
      queue.push_back(static_cast<uint64_t>(merge->rank) << 32 | static_cast<uint32_t>(position));
      std::ranges::push_heap(queue, std::greater());
    }
  };
  for (size_t position = 0; position < symbols.size(); ++position) {
    offer(static_cast<int32_t>(position));
  }
  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater());
    const uint64_t best = queue.back();
    queue.pop_back();
    const auto position = static_cast<int32_t>(best & 0xFFFFFFFF);
    const Merge* merge = merge_at(symbols, position);
    if (merge == nullptr || merge->rank != best >> 32) continue;  // one of the two has changed

    Symbol& left = symbols[position];
    Symbol& right = symbols[left.next];
    left.token = merge->result;
    left.next = right.next;
    right.token = kNoToken;
    if (left.next != kNoSymbol) symbols[left.next].previous = position;
    offer(left.previous);
    offer(position);
  }
}

void Merger::encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
  if (ignore_merges_ && word.size() <= kMaxTokenBytes) {
    const bool bytes = alphabet_ == Alphabet::kBytes;
    if (bytes) spell_bytes(word, scratch.spelling);
    if (const Token whole = vocabulary_.find_text(bytes ? scratch.spelling : word);
        whole != kNoToken) {
      tokens.push_back(whole);
      return;
    }
  }
  start_symbols(word, scratch.symbols);
  merge_symbols(scratch);
  for (const Symbol& symbol : scratch.symbols) {
    if (symbol.token != kNoToken) tokens.push_back(symbol.token);
  }
}

}  // namespace lathe::bpe
