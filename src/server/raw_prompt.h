#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "server/fields.h"
#include "server/service.h"
#include "text/tokenizer.h"

// Prompts that go through no chat template.
namespace lathe::server {

// Prompts times `n`.
constexpr size_t kMaxChoices = 128;

// `field` is one prompt, or a list of up to `most`. A list that begins with an id is one prompt.
std::vector<Field> split_prompts(const Field& field, size_t most);
// The tokenizer's refusal of a string is blamed on its field.
std::vector<Token> tokenize(const Field& text, const Tokenizer& tokenizer,
                            Tokenizer::Specials specials = Tokenizer::Specials::kParse);
// The same for text that was made from `source`.
std::vector<Token> tokenize(const Field& source, std::string_view bytes, const Tokenizer& tokenizer,
                            Tokenizer::Specials specials = Tokenizer::Specials::kParse);
// A string, which gets BOS if the model wants it, or token ids.
std::vector<Token> read_raw_prompt(const Field& field, const Service& service);

bool has_token_ids(const Field& list);
// The text of a prompt that is given as an object.
Field prompt_string_of(const Field& prompt);
// Also takes llama-server's forms: such an object, or a list of ids with strings among them. The
// list may be longer than the context, and gets BOS only if it begins with a string.
std::vector<Token> read_mixed_prompt(const Field& prompt, const Service& service,
                                     Tokenizer::Specials specials = Tokenizer::Specials::kParse);

// Whether the vocabulary has markers for filling in the middle.
bool can_infill(const Tokenizer& tokenizer);
// Asks for what lies between the two texts. Rejects `suffix` unless the model `can_infill`.
std::vector<Token> infill_prompt(std::string_view prefix, const Field& suffix,
                                 const Service& service);

}  // namespace lathe::server
