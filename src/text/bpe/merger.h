#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/hash_index.h"
#include "text/bpe/spec.h"
#include "text/bpe/vocabulary.h"

namespace lathe::bpe {

// Byte-pair encoding proper: one word to tokens, in O(n log n). No merge makes a marker.
class Merger {
  struct Symbol {
    Token token;  // `kNoToken` once merged into the one before
    int32_t previous;
    int32_t next;
  };

 public:
  // Buffers that one thread reuses from word to word.
  struct Scratch {
    std::vector<Symbol> symbols;
    std::vector<uint64_t> queue;  // a heap of rank and position
    std::string spelling;
  };

  // Keeps a reference to `vocabulary`.
  Merger(const Spec& spec, const Vocabulary& vocabulary);

  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const;

 private:
  struct Merge {
    Token left;
    Token right;
    Token result;
    uint32_t rank;  // the lowest applies first, and the leftmost among equals
  };

  void list_merges(const StringList& merges);
  void derive_merges(const std::vector<float>& scores);
  const Merge* merge_at(const std::vector<Symbol>& symbols, int32_t position) const;
  void start_symbols(std::string_view word, std::vector<Symbol>& symbols) const;
  void merge_symbols(Scratch& scratch) const;

  const Vocabulary& vocabulary_;
  Alphabet alphabet_;
  bool ignore_merges_;
  bool byte_fallback_;
  bool fuse_unknown_;
  std::optional<Token> unknown_;
  std::vector<Merge> merges_;
  HashIndex index_;
};

}  // namespace lathe::bpe
