#include <array>

#include "base/base64.h"
#include "base/json_members.h"
#include "base/strings.h"
#include "text/bpe/folder_files.h"
#include "text/bpe/pre_tokenizers.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

std::string type_of(const Json& component) { return component.at("type").get<std::string>(); }

[[noreturn]] void refuse_component(std::string_view stage, const Json& component,
                                   std::string_view detail = "") {
  fail("the {} {}{} is not supported", stage, excerpt(type_of(component)), detail);
}

// The steps of a stage, with each Sequence (whose list has the key `list`) replaced by its own.
std::vector<const Json*> steps_of(const Json& stage, const char* list) {
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& step : stage.at(list)) {
    const std::vector<const Json*> inner = steps_of(step, list);
    steps.insert(steps.end(), inner.begin(), inner.end());
  }
  return steps;
}

bool is_text(const Json& value, std::string_view text) {
  return value.is_string() && value.get_ref<const std::string&>() == text;
}

void read_bpe_options(const Json& model, Spec& spec) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member_of(model, option);
    if (!value.is_null() && !is_text(value, "") && value != 0) {
      fail("model.{} is not supported", option);
    }
  }
  spec.byte_fallback = flag_or(model, "byte_fallback", false);
  spec.fuse_unknown = flag_or(model, "fuse_unk", false);
  spec.pre.ignore_merges = flag_or(model, "ignore_merges", false);
}

// The oldest files have no type.
Algorithm algorithm_of(const Json& model, const Spec& spec) {
  if (!model.is_object()) fail("\"model\" is missing, so this is not a tokenizer");
  const std::string type = model.contains("type")                       ? type_of(model)
                           : !spec.scores.empty()                       ? "Unigram"
                           : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                        : "BPE";
  if (type == "WordPiece") return Algorithm::kWordPiece;
  if (type == "Unigram") return Algorithm::kUnigram;
  if (type != "BPE") refuse_component("model", model, ", like any but BPE, WordPiece and Unigram,");
  return Algorithm::kBpe;
}

void read_algorithm(const Json& model, Spec& spec) {
  spec.algorithm = algorithm_of(model, spec);
  if (const Json& unknown = member_of(model, "unk_token"); !unknown.is_null()) {
    spec.unknown = token_spelled(unknown.get<std::string>(), spec);
  }
  if (spec.algorithm == Algorithm::kBpe) return read_bpe_options(model, spec);
  if (spec.algorithm == Algorithm::kWordPiece) {
    if (model.value("continuing_subword_prefix", "##") != kContinuationMark)
      fail("a model.continuing_subword_prefix other than ## is not supported");
    spec.longest_word = model.value("max_input_chars_per_word", spec.longest_word);
    return;
  }
  if (flag_or(model, "byte_fallback", false))
    fail("the model \"Unigram\" with byte_fallback is not supported");
  if (spec.scores.empty()) fail("the model \"Unigram\" has no scores in its vocab");
  spec.unknown = token_in(member_of(model, "unk_id"), spec.tokens.size(), "model.unk_id");
}

// For WordPiece and Unigram.
void read_cleaning(const Json& step, Cleaning& cleaning) {
  const std::string type = type_of(step);
  const bool trims = cleaning.trims_start || cleaning.trims_end || cleaning.squeezes_spaces;
  const bool is_early = !trims && cleaning.character_map.empty();
  if (type == "BertNormalizer" && is_early) {
    const bool lower_cases = flag_or(step, "lowercase", true);
    cleaning.drops_controls = flag_or(step, "clean_text", true);
    cleaning.isolates_ideographs = flag_or(step, "handle_chinese_chars", true);
    cleaning.strips_accents = flag_or(step, "strip_accents", lower_cases);
    cleaning.lower_cases |= lower_cases;
  } else if (type == "Lowercase" && is_early) {
    cleaning.lower_cases = true;
  } else if (type == "Precompiled" && is_early) {
    const std::optional<std::string> map = decode_base64(text_in(step, "precompiled_charsmap"));
    if (!map) fail("the precompiled_charsmap is not base64");
    cleaning.character_map = *map;
  } else if (type == "Strip") {
    cleaning.trims_start |= flag_or(step, "strip_left", true);
    cleaning.trims_end |= flag_or(step, "strip_right", true);
  } else if (type == "Replace" && is_text(member_of(step.at("pattern"), "Regex"), " {2,}") &&
             (is_text(step.at("content"), " ") || is_text(step.at("content"), kSpaceMark))) {
    cleaning.squeezes_spaces = true;
  } else {
    refuse_component("normalizer", step, " as set, or in this place,");
  }
}

void read_normalizer(const Json& step, Spec& spec) {
  const std::string type = type_of(step);
  if (spec.algorithm != Algorithm::kBpe) {
    read_cleaning(step, spec.cleaning);
  } else if (type == "NFC") {
    spec.pre.nfc = true;
  } else if (type == "Prepend" && is_text(step.at("prepend"), kSpaceMark) &&
             spec.space_prefix == SpacePrefix::kNever) {
    spec.space_prefix = SpacePrefix::kEach;
  } else if (type == "Replace" && is_text(member_of(step.at("pattern"), "String"), " ") &&
             is_text(step.at("content"), kSpaceMark)) {
    spec.marks_spaces_early = true;
  } else {
    refuse_component("normalizer", step, type == "Prepend" || type == "Replace" ? " as set" : "");
  }
}

// Gemma's splits at spaces, of which its normalizer has left none.
bool splits_nothing(const Json& step, const Spec& spec) {
  return spec.marks_spaces_early && is_text(member_of(member_of(step, "pattern"), "String"), " ") &&
         !flag_or(step, "invert", false);
}

std::string split_pattern(const Json& step) {
  if (!is_text(step.at("behavior"), "Isolated")) {
    refuse_component("pre_tokenizer", step,
                     " with behavior " + excerpt(step.at("behavior").get<std::string>()));
  }
  const Json& pattern = member_of(step.at("pattern"), "Regex");
  if (pattern.is_null()) refuse_component("pre_tokenizer", step, " with a String pattern");
  return pattern.get<std::string>();
}

void read_metaspace(const Json& step, Spec& spec) {
  if (!is_text(step.at("replacement"), kSpaceMark)) {
    refuse_component("pre_tokenizer", step, " with a replacement other than ▁");
  }
  if (!spec.pre.patterns.empty() || spec.space_prefix != SpacePrefix::kNever) {
    refuse_component("pre_tokenizer", step, " after another step that splits or adds a space");
  }
  const std::string scheme =
      flag_or(step, "add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never";
  if (scheme == "first") {
    spec.space_prefix = SpacePrefix::kFirstIfMissing;
  } else if (scheme == "always") {
    spec.space_prefix = SpacePrefix::kEachIfMissing;
  } else if (scheme != "never") {
    refuse_component("pre_tokenizer", step, " with prepend_scheme " + excerpt(scheme));
  }
  if (flag_or(step, "split", true)) spec.pre.patterns.emplace_back(kMarkedWordPattern);
}

void read_byte_level(const Json& step, Spec& spec) {
  if (flag_or(step, "add_prefix_space", true)) {
    refuse_component("pre_tokenizer", step, " with add_prefix_space");
  }
  if (flag_or(step, "use_regex", true)) spec.pre.patterns.emplace_back(kGpt2Pattern);
  spec.alphabet = Alphabet::kBytes;
}

void read_pre_tokenizer(const Json& stage, Spec& spec) {
  bool marks_spaces = spec.marks_spaces_early;
  spec.alphabet = Alphabet::kCharacters;
  for (const Json* step : steps_of(stage, "pretokenizers")) {
    const std::string type = type_of(*step);
    if (spec.alphabet == Alphabet::kBytes) {
      refuse_component("pre_tokenizer", *step, " after ByteLevel");
    } else if (type == "ByteLevel") {
      read_byte_level(*step, spec);
    } else if (type == "Split") {
      if (!splits_nothing(*step, spec)) spec.pre.patterns.push_back(split_pattern(*step));
    } else if (type == "Digits") {
      const bool each = flag_or(*step, "individual_digits", false);
      spec.pre.patterns.emplace_back(each ? kEachDigitPattern : R"(\p{N}+)");
    } else if (type == "Metaspace") {
      read_metaspace(*step, spec);
      marks_spaces = true;
    } else {
      refuse_component("pre_tokenizer", *step);
    }
  }
  const bool byte_level = spec.alphabet == Alphabet::kBytes;
  if (byte_level == marks_spaces) {
    fail("BPE is supported with either a ByteLevel pre_tokenizer or ▁ for spaces, and this has {}",
         byte_level ? "both" : "neither");
  }
}

// WordPiece and Unigram each have one way to find words.
void read_encoders_pre_tokenizer(const Json& stage, Spec& spec) {
  const std::vector<const Json*> steps = steps_of(stage, "pretokenizers");
  const auto types = transformed(steps, [](const Json* step) { return type_of(*step); });
  using Types = std::vector<std::string>;
  spec.alphabet = Alphabet::kCharacters;
  if (spec.algorithm == Algorithm::kWordPiece) {
    if (types != Types{"BertPreTokenizer"})
      fail("the model \"WordPiece\" is supported only with BertPreTokenizer");
    return;
  }
  spec.cleaning.splits_at_spaces = types == Types{"WhitespaceSplit", "Metaspace"};
  if (!spec.cleaning.splits_at_spaces && types != Types{"Metaspace"})
    fail(
        "the model \"Unigram\" is supported only with Metaspace, which WhitespaceSplit may "
        "precede");
  read_metaspace(*steps.back(), spec);
  if (spec.cleaning.splits_at_spaces && spec.space_prefix != SpacePrefix::kEachIfMissing)
    refuse_component("pre_tokenizer", *steps.back(), " that leaves words unmarked");
}

// The older form of BERT's and RoBERTa's templates.
void read_frame(const Json& step, Spec& spec) {
  const auto token = [&](const char* key) {
    return token_in(step.at(key).at(1), kMaxVocabularySize, "the post_processor's token");
  };
  spec.bos = token("cls");
  spec.add_bos = true;
  spec.trailing = {token("sep")};
  spec.marks_second_text = type_of(step) == "BertProcessing";
  spec.between.assign(spec.marks_second_text ? 1 : 2, token("sep"));
}

std::vector<Token> template_tokens(const Json& step, const Json& item) {
  const auto name = item.at("SpecialToken").at("id").get<std::string>();
  return transformed(step.at("special_tokens").at(name).at("ids"), [](const Json& id) {
    return token_in(id, kMaxVocabularySize, "the post_processor's token");
  });
}

void read_pair_template(const Json& step, Spec& spec) {
  size_t texts = 0;
  for (const Json& item : member_of(step, "pair")) {
    if (item.contains("Sequence")) {
      ++texts;
      spec.marks_second_text = member_of(item.at("Sequence"), "type_id") == 1;
    } else if (texts == 1) {
      for (const Token token : template_tokens(step, item)) spec.between.push_back(token);
      if (spec.between.size() > kMostListedIds)
        refuse_component("post_processor", step, " with so many tokens");
    }
  }
}

void read_post_processor(const Json& step, Spec& spec) {
  if (type_of(step) == "ByteLevel") return;  // only moves offsets
  if (is_among(type_of(step), {"BertProcessing", "RobertaProcessing"}))
    return read_frame(step, spec);
  if (type_of(step) != "TemplateProcessing") refuse_component("post_processor", step);
  bool after_text = false;
  for (const Json& item : step.at("single")) {
    if (!item.contains("SpecialToken")) {
      after_text = true;
      continue;
    }
    for (const Token token : template_tokens(step, item)) {
      if (after_text) {
        spec.trailing.push_back(token);
        if (spec.trailing.size() <= kMostListedIds) continue;
        refuse_component("post_processor", step, " with so many trailing tokens");
      }
      if (spec.add_bos) refuse_component("post_processor", step, " with several leading tokens");
      spec.bos = token;
      spec.add_bos = true;
    }
  }
  if (spec.add_bos && !spec.trailing.empty()) read_pair_template(step, spec);
}

// These undo the supported pre-tokenizers, which `Vocabulary` does without being told.
void check_decoder(const Json& step, const Spec& spec) {
  if (spec.algorithm == Algorithm::kWordPiece && type_of(step) == "WordPiece") return;
  constexpr std::array kKnown = {"ByteLevel", "Metaspace", "Replace",
                                 "Strip",     "Fuse",      "ByteFallback"};
  if (!is_among(type_of(step), kKnown)) {
    refuse_component("decoder", step);
  }
}

}  // namespace

void read_components(const Json& document, Spec& spec) {
  read_algorithm(member_of(document, "model"), spec);
  for (const Json* step : steps_of(member_of(document, "normalizer"), "normalizers")) {
    read_normalizer(*step, spec);
  }
  if (spec.space_prefix == SpacePrefix::kEach && !spec.marks_spaces_early) {
    fail("the normalizer \"Prepend\" without \"Replace\" is not supported");
  }
  const Json& splitting = member_of(document, "pre_tokenizer");
  spec.algorithm == Algorithm::kBpe ? read_pre_tokenizer(splitting, spec)
                                    : read_encoders_pre_tokenizer(splitting, spec);
  for (const Json* step : steps_of(member_of(document, "post_processor"), "processors")) {
    read_post_processor(*step, spec);
  }
  for (const Json* step : steps_of(member_of(document, "decoder"), "decoders"))
    check_decoder(*step, spec);
}

}  // namespace lathe::bpe
