#include <algorithm>
#include <array>
#include <utility>

#include "formats/metadata.h"
#include "text/bpe/spec.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

constexpr const char* kTrailingKey = "lathe.tokenizer.trailing_token_ids";
constexpr const char* kBetweenKey = "lathe.tokenizer.pair_separator_ids";
constexpr const char* kSchemeKey = "lathe.tokenizer.prepend_scheme";
constexpr const char* kUnknownKey = "lathe.tokenizer.unknown_token_id";
constexpr const char* kWholeWordsKey = "lathe.tokenizer.ignore_merges";
constexpr const char* kAddedKey = "lathe.tokenizer.added_token_ids";
constexpr const char* kOptionsKey = "lathe.tokenizer.added_token_options";

constexpr std::array kOwnFlags = {
    std::pair{"lathe.tokenizer.byte_fallback", &Spec::byte_fallback},
    std::pair{"lathe.tokenizer.fuse_unk", &Spec::fuse_unknown},
    std::pair{"lathe.tokenizer.normalizes_spaces", &Spec::marks_spaces_early},
    std::pair{"lathe.tokenizer.pair_has_token_types", &Spec::marks_second_text}};

constexpr std::array kCleaningFlags = {
    std::pair{"lathe.tokenizer.clean_text", &Cleaning::drops_controls},
    std::pair{"lathe.tokenizer.handle_chinese_chars", &Cleaning::isolates_ideographs},
    std::pair{"lathe.tokenizer.strip_accents", &Cleaning::strips_accents},
    std::pair{"lathe.tokenizer.lowercase", &Cleaning::lower_cases},
    std::pair{"lathe.tokenizer.strip_left", &Cleaning::trims_start},
    std::pair{"lathe.tokenizer.strip_right", &Cleaning::trims_end},
    std::pair{"lathe.tokenizer.squeeze_spaces", &Cleaning::squeezes_spaces},
    std::pair{"lathe.tokenizer.whitespace_split", &Cleaning::splits_at_spaces}};

// From the lowest bit of a token's options up.
constexpr std::array kOptionBits = {&AddedToken::lstrip, &AddedToken::rstrip,
                                    &AddedToken::single_word, &AddedToken::normalized};

std::vector<AddedToken> in_order_of_ids(std::vector<AddedToken> added) {
  std::ranges::sort(added,
                    [](const AddedToken& a, const AddedToken& b) { return a.token < b.token; });
  return added;
}

void write_added_tokens(const Spec& spec, const Spec& plain, Metadata& keys) {
  std::vector<AddedToken> added = in_order_of_ids(spec.added);
  std::erase_if(added, [&](const AddedToken& one) {
    return static_cast<size_t>(one.token) >= plain.tokens.size();
  });
  if (added == in_order_of_ids(plain.added)) return;
  std::vector<int32_t> ids;
  std::vector<int32_t> options;
  for (const AddedToken& one : added) {
    ids.push_back(one.token);
    int32_t& bits = options.emplace_back();
    for (size_t bit = 0; bit < kOptionBits.size(); ++bit) bits |= one.*kOptionBits[bit] << bit;
  }
  keys.set(kAddedKey, std::move(ids));
  keys.set(kOptionsKey, std::move(options));
}

void read_added_tokens(const Metadata& keys, Spec& spec) {
  const auto ids = keys.integers(kAddedKey);
  if (!ids) return;
  const auto options = keys.integers(kOptionsKey);
  if (!options || options->size() != ids->size() || ids->size() > spec.tokens.size()) {
    fail("{} and {} do not match; convert the model again", kAddedKey, kOptionsKey);
  }
  spec.added.clear();
  for (size_t i = 0; i < ids->size(); ++i) {
    AddedToken added{checked_token((*ids)[i], spec.tokens.size(), kAddedKey)};
    for (size_t bit = 0; bit < kOptionBits.size(); ++bit) {
      added.*kOptionBits[bit] = ((*options)[i] >> bit & 1) != 0;
    }
    spec.added.push_back(added);
  }
}

}  // namespace

void write_own_keys(const Spec& spec, const Spec& plain, Metadata& keys) {
  for (const auto& [key, flag] : kOwnFlags) {
    if (spec.*flag != plain.*flag) keys.set(key, spec.*flag);
  }
  for (const auto& [key, flag] : kCleaningFlags) {
    if (spec.cleaning.*flag != plain.cleaning.*flag) keys.set(key, spec.cleaning.*flag);
  }
  if (spec.space_prefix != plain.space_prefix) {
    const bool first = spec.space_prefix == SpacePrefix::kFirstIfMissing;
    keys.set(kSchemeKey, std::string(first ? "first" : "always"));
  }
  if (spec.pre.ignore_merges && !plain.pre.ignore_merges) keys.set(kWholeWordsKey, true);
  if (spec.unknown && !plain.unknown) keys.set(kUnknownKey, *spec.unknown);
  if (spec.trailing != plain.trailing) keys.set(kTrailingKey, spec.trailing);
  if (!spec.between.empty() && spec.between != plain.between) keys.set(kBetweenKey, spec.between);
  write_added_tokens(spec, plain, keys);
}

void read_own_keys(const Metadata& keys, Spec& spec) {
  for (const auto& [key, flag] : kOwnFlags) spec.*flag = keys.flag(key).value_or(spec.*flag);
  for (const auto& [key, flag] : kCleaningFlags)
    spec.cleaning.*flag = keys.flag(key).value_or(spec.cleaning.*flag);
  spec.pre.ignore_merges = keys.flag(kWholeWordsKey).value_or(spec.pre.ignore_merges);
  if (const auto scheme = keys.text(kSchemeKey);
      scheme && spec.space_prefix != SpacePrefix::kNever) {
    if (scheme != "first" && scheme != "always") {
      fail("{} is {}, but must be first or always", kSchemeKey, excerpt(*scheme));
    }
    spec.space_prefix =
        scheme == "first" ? SpacePrefix::kFirstIfMissing : SpacePrefix::kEachIfMissing;
  }
  if (const auto id = keys.integer(kUnknownKey)) {
    spec.unknown = checked_token(*id, spec.tokens.size(), kUnknownKey);
  }
  for (const auto& [key, list] :
       {std::pair{kTrailingKey, &spec.trailing}, {kBetweenKey, &spec.between}}) {
    const auto ids = keys.integers(key);
    if (!ids) continue;
    list->clear();
    for (const int64_t id : *ids) list->push_back(checked_token(id, spec.tokens.size(), key));
  }
  read_added_tokens(keys, spec);
}

}  // namespace lathe::bpe
