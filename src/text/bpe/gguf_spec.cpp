#include <algorithm>
#include <array>

#include "base/strings.h"
#include "formats/metadata.h"
#include "text/bpe/pre_tokenizers.h"
#include "text/bpe/spec.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

void read_gguf_arrays(const Metadata& keys, Spec& spec) {
  const auto* tokens = keys.texts("tokenizer.ggml.tokens");
  if (tokens == nullptr) fail("tokenizer.ggml.tokens is missing; convert the model again");
  for (const std::string& token : *tokens) spec.tokens.push_back(token);

  if (const auto types = keys.integers("tokenizer.ggml.token_type")) {
    for (const int64_t type : *types) spec.types.push_back(checked_type(type));
  } else {
    spec.types.assign(tokens->size(), TokenType::kNormal);
  }
  if (auto scores = keys.numbers("tokenizer.ggml.scores")) spec.scores = std::move(*scores);
  if (const auto* merges = keys.texts("tokenizer.ggml.merges")) {
    for (const std::string& merge : *merges) append_merge(merge, spec.merges);
  }
}

// Any scores are then dummies.
void rank_by_merges(const Metadata& keys, Spec& spec) {
  if (keys.find("tokenizer.ggml.merges") == nullptr) {
    fail("tokenizer.ggml.merges is missing; convert the model again");
  }
  spec.scores.clear();
}

void read_byte_level_keys(const Metadata& keys, Spec& spec) {
  if (keys.flag("tokenizer.ggml.add_space_prefix").value_or(false)) {
    fail("tokenizer.ggml.add_space_prefix is not supported for byte-level BPE");
  }
  const std::string name = keys.text("tokenizer.ggml.pre").value_or("");
  const NamedPreTokenizer& named =
      name.empty() || name == "default" ? pre_tokenizer_of(spec.tokens) : pre_tokenizer_named(name);
  spec.pre = named.pre;
  spec.add_bos = named.add_bos;
}

// Ollama's files list these as text, or as a fine-tune's additions. The last may have no embedding,
// which only a control token may lack.
void make_gemma_markers_control(Spec& spec) {
  constexpr auto kMarkers =
      std::to_array<std::string_view>({"<start_of_turn>", "<end_of_turn>", "<start_of_image>",
                                       "<end_of_image>", "<image_soft_token>"});
  for (size_t id = 0; id < std::min(spec.tokens.size(), spec.types.size()); ++id) {
    if (is_among(spec.tokens[id], kMarkers)) spec.types[id] = TokenType::kControl;
  }
}

void read_sentencepiece_keys(const Metadata& keys, bool usually_adds_space, Spec& spec) {
  if (spec.scores.empty() && spec.merges.empty()) {
    fail("tokenizer.ggml.scores is missing; convert the model again");
  }
  if (keys.flag("tokenizer.ggml.remove_extra_whitespaces").value_or(false)) {
    fail("tokenizer.ggml.remove_extra_whitespaces is not supported");
  }
  const bool prefix = keys.flag("tokenizer.ggml.add_space_prefix").value_or(usually_adds_space);
  spec.alphabet = Alphabet::kCharacters;
  spec.space_prefix = prefix ? SpacePrefix::kEach : SpacePrefix::kNever;
  spec.marks_spaces_early = spec.byte_fallback = spec.fuse_unknown = spec.add_bos = true;
  make_gemma_markers_control(spec);
}

constexpr int64_t kNoId = 0xFFFFFFFF;  // -1 as converters store it

std::optional<Token> gguf_id(const Metadata& keys, const Spec& spec, std::string_view name,
                             int64_t fallback) {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", name);
  const int64_t value = keys.integer(key).value_or(fallback);
  if (value == -1 || value == kNoId) return std::nullopt;
  return checked_token(value, spec.tokens.size(), key);
}

// A GGUF marks the tokens that begin a word, where WordPiece marks those that continue one.
std::string as_word_piece(std::string_view spelling, TokenType type) {
  if (spelling.starts_with(kSpaceMark) && spelling != kSpaceMark)
    return std::string(spelling.substr(kSpaceMark.size()));
  const bool is_marker =
      type != TokenType::kNormal || (spelling.starts_with('[') && spelling.ends_with(']'));
  return fmt::format("{}{}", is_marker ? "" : kContinuationMark, spelling);
}

void read_word_piece_keys(const Metadata& keys, Spec& spec) {
  validate(spec);
  spec.algorithm = Algorithm::kWordPiece;
  spec.alphabet = Alphabet::kCharacters;
  StringList tokens;
  for (size_t id = 0; id < spec.tokens.size(); ++id)
    tokens.push_back(as_word_piece(spec.tokens[id], spec.types[id]));
  spec.tokens = std::move(tokens);
  spec.scores.clear();
  Cleaning& cleaning = spec.cleaning;
  cleaning.drops_controls = cleaning.isolates_ideographs = true;
  cleaning.lower_cases = keys.flag("tokenizer.ggml.normalizer.lowercase").value_or(true);
  cleaning.strips_accents =
      keys.flag("tokenizer.ggml.normalizer.strip_accents").value_or(cleaning.lower_cases);

  const auto id = [&](const char* name, const char* older, int64_t usual) {
    const std::optional<Token> token = gguf_id(keys, spec, older, kNoId);
    return gguf_id(keys, spec, name, token.value_or(usual));
  };
  spec.unknown = gguf_id(keys, spec, "unknown", 100);
  spec.bos = id("cls", "bos", 101);
  if (const auto separator = id("seperator", "eos", 102)) spec.trailing = {*separator};
  spec.between = spec.trailing;
  spec.add_bos = spec.marks_second_text = true;
}

void read_unigram_keys(const Metadata& keys, Spec& spec) {
  spec.algorithm = Algorithm::kUnigram;
  spec.alphabet = Alphabet::kCharacters;
  spec.pre.patterns = {std::string(kMarkedWordPattern)};
  if (keys.flag("tokenizer.ggml.add_space_prefix").value_or(true))
    spec.space_prefix = SpacePrefix::kEachIfMissing;
  spec.cleaning.splits_at_spaces =
      keys.flag("tokenizer.ggml.remove_extra_whitespaces").value_or(false);
  if (const auto map = keys.integers("tokenizer.ggml.precompiled_charsmap"))
    spec.cleaning.character_map.assign(map->begin(), map->end());
}

void read_gguf_ids(const Metadata& keys, bool has_usual_ids, Spec& spec) {
  const auto id = [&](std::string_view name, int64_t fallback) {
    return gguf_id(keys, spec, name, fallback);
  };
  const bool sentencepiece = spec.alphabet == Alphabet::kCharacters;
  // Byte-level files name an unknown token that their BPE never uses.
  if (const auto unknown = id("unknown", has_usual_ids ? 0 : kNoId); sentencepiece)
    spec.unknown = unknown;
  spec.bos = id("bos", has_usual_ids ? 1 : kNoId);
  const auto eos = id("eos", has_usual_ids ? 2 : kNoId);
  if (eos) spec.eos.push_back(*eos);
  for (const char* name : {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto end = id(name, kNoId)) spec.eos.push_back(*end);
  }
  spec.add_bos = keys.flag("tokenizer.ggml.add_bos_token").value_or(spec.add_bos);
  if (keys.flag("tokenizer.ggml.add_eos_token").value_or(false)) {
    if (!eos) fail("tokenizer.ggml.add_eos_token is set, but tokenizer.ggml.eos_token_id is not");
    spec.trailing = {*eos};
    if (spec.add_bos) spec.between = {*eos, *eos};
  }
}

// Ollama's files list all the tokens that end a reply, and so do ours if there are over three.
void read_listed_endings(const Metadata& keys, Spec& spec) {
  constexpr std::string_view kKey = "tokenizer.ggml.eos_token_ids";
  const auto ids = keys.integers(kKey);
  if (!ids) return;
  if (ids->size() > kMostListedIds) fail("{} lists more than {} ids", kKey, kMostListedIds);
  for (const int64_t id : *ids) {
    if (id != -1) spec.eos.push_back(checked_token(id, spec.tokens.size(), kKey));
  }
}

void read_gguf_keys(const Metadata& keys, Spec& spec) {
  const auto model = keys.text("tokenizer.ggml.model");
  if (!model) fail("there is no tokenizer: tokenizer.ggml.model is missing");
  if (!is_among(*model, {"gpt2", "llama", "gemma4", "bert", "t5"})) {
    fail("tokenizer.ggml.model {} is not supported; only gpt2, llama, gemma4, bert and t5 are",
         excerpt(*model));
  }
  read_gguf_arrays(keys, spec);
  const bool is_llama = model == "llama";
  if (model == "gpt2" || model == "gemma4") rank_by_merges(keys, spec);
  if (model == "gpt2") {
    read_byte_level_keys(keys, spec);
  } else if (model == "bert") {
    read_word_piece_keys(keys, spec);
  } else if (model == "t5") {
    read_unigram_keys(keys, spec);
  } else {
    read_sentencepiece_keys(keys, is_llama, spec);
  }
  if (model != "bert") read_gguf_ids(keys, is_llama, spec);
  read_listed_endings(keys, spec);
  add_tokens_by_type(spec);
  read_own_keys(keys, spec);
  make_bos_and_eos_control(spec);
}

}  // namespace

Spec read_gguf_spec(const Metadata& keys) {
  Spec spec;
  spec.source = keys.source();
  naming_source(spec.source, [&] { read_gguf_keys(keys, spec); });
  return spec;
}

}  // namespace lathe::bpe
