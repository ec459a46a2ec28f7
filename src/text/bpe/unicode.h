#pragma once

namespace lathe::bpe {

// `\s` and `\w` as Unicode defines them.
bool is_white_space(char32_t code);
bool is_word_character(char32_t code);

// These are as BERT's tokenizer has them. ASCII's symbols count as punctuation.
bool is_punctuation(char32_t code);
bool is_ideograph(char32_t code);
bool is_invisible(char32_t code);

}  // namespace lathe::bpe
