#pragma once

#include <span>
#include <string_view>

#include "text/bpe/spec.h"

namespace lathe::bpe {

// Patterns are written as tokenizer.json writes them, so that the two containers compare equal.
constexpr const char* kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kEachDigitPattern = R"(\p{N})";

struct NamedPreTokenizer {
  std::string_view name;  // a value of `tokenizer.ggml.pre`
  PreTokenizer pre;
  bool add_bos = false;       // for a GGUF that does not say
  bool is_only_read = false;  // an older name serves too, which more engines know
};

std::span<const NamedPreTokenizer> known_pre_tokenizers();

// Throws for an unknown name, listing the known ones.
const NamedPreTokenizer& pre_tokenizer_named(std::string_view name);

// For a GGUF that names none: that of the published vocabulary which these tokens are, or extend.
// Throws if they are no such vocabulary.
const NamedPreTokenizer& pre_tokenizer_of(const StringList& tokens);

}  // namespace lathe::bpe
