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

// `field` is one prompt, or a list of up to `most`.
std::vector<Field> split_prompts(const Field& field, size_t most);
// The tokenizer's refusal of a string is blamed on its field.
std::vector<Token> tokenize(const Field& text, const Tokenizer& tokenizer,
                            Tokenizer::Specials specials = Tokenizer::Specials::kParse);
// A string, which gets BOS if the model wants it, or token ids.
// One that the caller will cut may have any length.
std::vector<Token> read_raw_prompt(const Field& field, const Service& service,
                                   bool will_cut = false);

// Whether the vocabulary has markers for filling in the middle.
bool can_infill(const Tokenizer& tokenizer);
// Asks for what lies between the two texts. Rejects `suffix` unless the model `can_infill`.
std::vector<Token> infill_prompt(std::string_view prefix, const Field& suffix,
                                 const Service& service);

}  // namespace lathe::server
