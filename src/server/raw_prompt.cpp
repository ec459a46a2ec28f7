#include "server/raw_prompt.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "engine/text_cap.h"
#include "server/request_fields.h"

namespace lathe::server {
namespace {

// Those before the prefix, the suffix and the middle.
using InfillMarkers = std::array<std::string_view, 3>;

constexpr std::array kInfillMarkers{
    InfillMarkers{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},     // Qwen
    InfillMarkers{"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},           // StarCoder
    InfillMarkers{"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},  // GLM
};

const InfillMarkers* find_infill_markers(const Tokenizer& tokenizer) {
  const auto is_token = [&](auto marker) { return tokenizer.single_token(marker).has_value(); };
  for (const InfillMarkers& markers : kInfillMarkers) {
    if (std::ranges::all_of(markers, is_token)) return &markers;
  }
  return nullptr;
}

}  // namespace

std::vector<Field> split_prompts(const Field& field, size_t most) {
  const bool is_list = field.is_array() && field.size() > 0 && !field.json().front().is_number();
  if (!is_list) return {field};
  if (field.size() > most) field.reject(fmt::format("has over {} entries; send fewer", most));
  return transformed(field, [](const Field& prompt) { return prompt; });
}

std::vector<Token> tokenize(const Field& text, const Tokenizer& tokenizer,
                            Tokenizer::Specials specials) {
  return tokenize(text, text.string(), tokenizer, specials);
}

std::vector<Token> tokenize(const Field& source, std::string_view bytes, const Tokenizer& tokenizer,
                            Tokenizer::Specials specials) {
  try {
    return tokenizer.encode(bytes, specials);
  } catch (const Error& error) {
    source.reject(fmt::format("cannot be tokenized: {}", error.what()));
  }
}

std::vector<Token> read_raw_prompt(const Field& field, const Service& service) {
  const Tokenizer& tokenizer = service.engine.tokenizer();
  const size_t context_size = service.engine.context_size();
  const auto require_room = [&](size_t count) {
    if (count > context_size) throw ContextOverflow(count, context_size);
  };
  std::vector<Token> tokens;
  if (field.is_string()) {
    require_within_text_cap(field.string().size(), tokenizer, context_size);
    tokens = tokenizer.with_bos(tokenize(field, tokenizer));
    require_room(tokens.size());
  } else {
    field.expect(field.is_array(), "a string or a list of token ids");
    require_room(field.size());
    for (const Field& id : field) tokens.push_back(read_token(id, service));
  }
  if (tokens.empty()) field.reject("must not be empty");
  return tokens;
}

bool has_token_ids(const Field& list) {
  return list.is_array() && std::ranges::any_of(list.json(), &Json::is_number);
}

Field prompt_string_of(const Field& prompt) {
  prompt["multimodal_data"].refuse("is not supported on this route; /completion takes it");
  return prompt["prompt_string"];
}

std::vector<Token> read_mixed_prompt(const Field& prompt, const Service& service,
                                     Tokenizer::Specials specials) {
  if (prompt.is_object()) return read_raw_prompt(prompt_string_of(prompt), service);
  if (!has_token_ids(prompt)) return read_raw_prompt(prompt, service);
  const Tokenizer& tokenizer = service.engine.tokenizer();
  size_t bytes = 0;
  for (const Json& item : prompt.json()) {
    if (item.is_string()) bytes += item.get_ref<const std::string&>().size();
  }
  require_within_text_cap(bytes, tokenizer, service.engine.context_size());
  std::vector<Token> tokens;
  for (const Field& item : prompt) {
    const std::vector<Token> more = item.is_string() ? tokenize(item, tokenizer, specials)
                                                     : std::vector{read_token(item, service)};
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  return prompt.at(0).is_string() ? tokenizer.with_bos(std::move(tokens)) : tokens;
}

bool can_infill(const Tokenizer& tokenizer) { return find_infill_markers(tokenizer) != nullptr; }

std::vector<Token> infill_prompt(std::string_view prefix, const Field& suffix,
                                 const Service& service) {
  const Tokenizer& tokenizer = service.engine.tokenizer();
  const InfillMarkers* markers = find_infill_markers(tokenizer);
  if (markers == nullptr) {
    suffix.reject("needs a model with fill-in-the-middle tokens, and this one has none");
  }
  MarkedText text;
  text.append(markers->at(0), false);
  text.append(prefix, true);
  text.append(markers->at(1), false);
  text.append(suffix.text(), true);
  text.append(markers->at(2), false);
  require_within_text_cap(text.text.size(), tokenizer, service.engine.context_size());
  return tokenizer.with_bos(tokenizer.encode(text));
}

}  // namespace lathe::server
