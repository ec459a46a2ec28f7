#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/strings.h"
#include "formats/metadata.h"
#include "text/bpe/pre_tokenizers.h"
#include "text/bpe/spec.h"

namespace lathe::bpe {
namespace {

[[noreturn]] void refuse_export(const Spec& spec, std::string_view what) {
  fail("{}: a GGUF cannot express {}; run the folder as it is", spec.source, what);
}

bool is_byte_token(std::string_view text) {
  return text.size() == 6 && text.starts_with("<0x") &&
         text.find_first_not_of("0123456789ABCDEF", 3) == 5 && text.ends_with('>');
}

bool is_run_of_spaces(std::string_view text) { return replaced(text, kSpaceMark, "").empty(); }

// tokenizer.json lists `<0x0A>` as an ordinary token and may list `▁▁` as an added one. llama.cpp
// would print both as they are spelled.
TokenType exported_type(const Spec& spec, size_t id) {
  const TokenType type = spec.types[id];
  if (spec.alphabet != Alphabet::kCharacters) return type;
  if (type == TokenType::kNormal && is_byte_token(spec.tokens[id])) return TokenType::kByte;
  if (type == TokenType::kUserDefined && is_run_of_spaces(spec.tokens[id]))
    return TokenType::kNormal;
  return type;
}

std::string exported_spelling(const Spec& spec, size_t id) {
  const std::string_view spelling = spec.tokens[id];
  if (spec.algorithm != Algorithm::kWordPiece || spec.types[id] == TokenType::kControl)
    return std::string(spelling);
  if (spelling.starts_with(kContinuationMark) && spelling != kContinuationMark)
    return std::string(spelling.substr(kContinuationMark.size()));
  return fmt::format("{}{}", kSpaceMark, spelling);
}

// Engines want a token for each row of the embedding, and no two alike.
void export_tokens(const Spec& spec, size_t size, Metadata& keys) {
  std::vector<std::string> tokens(size);
  std::vector<int32_t> types(size, static_cast<int32_t>(TokenType::kUnused));
  for (size_t id = 0; id < size; ++id) {
    const bool is_gap = id >= spec.tokens.size() || spec.tokens[id].empty();
    tokens[id] = is_gap ? fmt::format("[PAD{}]", id) : exported_spelling(spec, id);
    if (!is_gap) types[id] = static_cast<int32_t>(exported_type(spec, id));
  }
  keys.set("tokenizer.ggml.tokens", std::move(tokens));
  keys.set("tokenizer.ggml.token_type", std::move(types));
}

void export_merges(const Spec& spec, Metadata& keys) {
  std::vector<std::string> merges;
  merges.reserve(spec.merges.size() / 2);
  for (size_t i = 0; i < spec.merges.size(); i += 2) {
    if (spec.merges[i].find(' ', 1) != std::string_view::npos)
      refuse_export(spec, "a merge of tokens that hold spaces");
    merges.push_back(fmt::format("{} {}", spec.merges[i], spec.merges[i + 1]));
  }
  keys.set("tokenizer.ggml.merges", std::move(merges));
}

// llama.cpp orders SentencePiece's merges by the scores of their results alone.
std::vector<float> scores_from_merges(const Spec& spec) {
  std::unordered_map<std::string, size_t> first_rank;
  for (size_t i = 0; i < spec.merges.size(); i += 2) {
    first_rank.emplace(fmt::format("{}{}", spec.merges[i], spec.merges[i + 1]), i / 2);
  }
  std::vector<float> scores(spec.tokens.size());
  for (size_t id = 0; id < scores.size(); ++id) {
    const auto found = first_rank.find(std::string(spec.tokens[id]));
    scores[id] =
        -static_cast<float>(found == first_rank.end() ? spec.merges.size() / 2 : found->second);
  }
  return scores;
}

void export_byte_level(const Spec& spec, Metadata& keys) {
  const auto known = known_pre_tokenizers();
  auto named = std::ranges::find_if(known, [&](const NamedPreTokenizer& each) {
    return each.pre == spec.pre && !each.is_only_read;
  });
  if (named == known.end()) {
    // Models that share a name differ in this, so it has a key of its own.
    PreTokenizer merging = spec.pre;
    merging.ignore_merges = false;
    named = std::ranges::find(known, merging, &NamedPreTokenizer::pre);
  }
  if (named == known.end()) refuse_export(spec, "this way of splitting text into words");
  keys.set("tokenizer.ggml.model", std::string("gpt2"));
  keys.set("tokenizer.ggml.pre", std::string(named->name));
  export_merges(spec, keys);
}

void export_sentencepiece(const Spec& spec, size_t size, Metadata& keys) {
  if (spec.pre != PreTokenizer{})
    refuse_export(spec, "SentencePiece that also splits or normalises");
  // llama.cpp goes by the merges only under this name, which it knows since that family.
  const bool by_merges = !spec.merges.empty() && keys.text("general.architecture") == "gemma4";
  keys.set("tokenizer.ggml.model", std::string(by_merges ? "gemma4" : "llama"));
  keys.set("tokenizer.ggml.pre", std::string("default"));
  keys.set("tokenizer.ggml.add_space_prefix", spec.space_prefix != SpacePrefix::kNever);
  std::vector<float> scores = spec.merges.empty() ? spec.scores : scores_from_merges(spec);
  scores.resize(size);
  keys.set("tokenizer.ggml.scores", std::move(scores));
  if (!spec.merges.empty()) export_merges(spec, keys);
}

void export_word_piece(const Spec& spec, Metadata& keys) {
  if (!spec.add_bos || spec.trailing.size() != 1 || spec.longest_word != Spec().longest_word ||
      !spec.cleaning.character_map.empty()) {
    refuse_export(spec, "a WordPiece tokenizer that is not set up as BERT's");
  }
  keys.set("tokenizer.ggml.model", std::string("bert"));
  keys.set("tokenizer.ggml.pre", std::string("default"));
  keys.set("tokenizer.ggml.seperator_token_id", static_cast<uint32_t>(spec.trailing.front()));
  keys.set("tokenizer.ggml.normalizer.lowercase", spec.cleaning.lower_cases);
  keys.set("tokenizer.ggml.normalizer.strip_accents", spec.cleaning.strips_accents);
}

void export_unigram(const Spec& spec, size_t size, Metadata& keys) {
  if (spec.pre.patterns.empty()) refuse_export(spec, "a Unigram tokenizer that splits no words");
  const Cleaning& cleaning = spec.cleaning;
  keys.set("tokenizer.ggml.model", std::string("t5"));
  keys.set("tokenizer.ggml.pre", std::string("default"));
  keys.set("tokenizer.ggml.add_space_prefix", spec.space_prefix != SpacePrefix::kNever);
  keys.set("tokenizer.ggml.remove_extra_whitespaces",
           cleaning.splits_at_spaces || cleaning.squeezes_spaces);
  if (const std::string& map = cleaning.character_map; !map.empty())
    keys.set("tokenizer.ggml.precompiled_charsmap", std::vector<uint8_t>(map.begin(), map.end()));
  std::vector<float> scores = spec.scores;
  scores.resize(size);
  keys.set("tokenizer.ggml.scores", std::move(scores));
}

void export_ids(const Spec& spec, Metadata& keys) {
  const auto set_id = [&](std::string_view name, Token token) {
    keys.set(fmt::format("tokenizer.ggml.{}_token_id", name), static_cast<uint32_t>(token));
  };
  // Left unsaid, SentencePiece's ids would be taken as 0, 1 and 2.
  if (spec.alphabet == Alphabet::kCharacters && spec.algorithm == Algorithm::kBpe) {
    for (const char* name : {"unknown", "bos", "eos"}) set_id(name, -1);
  }
  if (spec.unknown) set_id("unknown", *spec.unknown);
  if (spec.bos) set_id("bos", *spec.bos);
  constexpr std::array kEndings{"eos", "eot", "eom"};
  for (size_t i = 0; i < std::min(spec.eos.size(), kEndings.size()); ++i) {
    set_id(kEndings[i], spec.eos[i]);
  }
  if (spec.eos.size() > kEndings.size()) keys.set("tokenizer.ggml.eos_token_ids", spec.eos);
  if (!spec.eos.empty() && spec.trailing == std::vector{spec.eos.front()}) {
    keys.set("tokenizer.ggml.add_eos_token", true);
  }
  keys.set("tokenizer.ggml.add_bos_token", spec.add_bos && spec.bos.has_value());
}

}  // namespace

void write_gguf_spec(const Spec& spec, size_t size, Metadata& keys) {
  // A control token that has no row is left out, as long as nothing names it.
  const auto lacks_row = [&](Token token) { return static_cast<size_t>(token) >= size; };
  const auto is_control = [](TokenType type) { return type == TokenType::kControl; };
  if (!std::all_of(spec.types.begin() + std::min(size, spec.types.size()), spec.types.end(),
                   is_control) ||
      lacks_row(spec.bos.value_or(0)) || lacks_row(spec.unknown.value_or(0)) ||
      std::ranges::any_of(spec.eos, lacks_row) || std::ranges::any_of(spec.trailing, lacks_row)) {
    fail("{} has {} tokens, but the model has embeddings for {}; they do not belong together",
         spec.source, spec.tokens.size(), size);
  }
  if (spec.algorithm == Algorithm::kWordPiece) {
    export_word_piece(spec, keys);
  } else if (spec.algorithm == Algorithm::kUnigram) {
    export_unigram(spec, size, keys);
  } else if (spec.cleaning != Cleaning()) {
    refuse_export(spec, "BPE that lowers the case of letters");
  } else if (spec.alphabet == Alphabet::kBytes) {
    export_byte_level(spec, keys);
  } else {
    export_sentencepiece(spec, size, keys);
  }
  export_tokens(spec, size, keys);
  export_ids(spec, keys);
  write_own_keys(spec, read_gguf_spec(keys), keys);
}

}  // namespace lathe::bpe
