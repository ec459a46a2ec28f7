#include <algorithm>
#include <map>

#include "base/json_members.h"
#include "base/mapped_file.h"
#include "base/numbers.h"
#include "base/placeholder.h"
#include "base/strings.h"
#include "formats/checkpoint.h"
#include "formats/model_folder.h"
#include "text/bpe/folder_files.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

// Reads a folder's files into one `Spec`. Where they disagree, tokenizer.json decides about tokens
// and tokenizer_config.json about BOS and EOS.
class FolderReader {
 public:
  explicit FolderReader(const Checkpoint& checkpoint)
      : checkpoint_(checkpoint), settings_(checkpoint.side_file(kSettings)) {}

  Spec read() && {
    if (has("tokenizer.json")) {
      read_tokenizer_json();
    } else if (has("tokenizer.model")) {
      read_tokenizer_model();
    } else {
      fail(
          "{}: tokenizer.json is missing; copy it from the model's repository, or write it with "
          "transformers: AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
          checkpoint_.path().string());
    }
    within(kSettings, [&] { read_added_tokens_decoder(); });
    apply_additions();
    read_special_tokens();
    read_letter_case();
    naming_source(spec_.source, [&] { make_bos_and_eos_control(spec_); });
    return std::move(spec_);
  }

 private:
  static constexpr const char* kSettings = "tokenizer_config.json";

  struct Addition {
    std::string text;
    bool special;
    AddedToken options;
  };

  std::string path_of(const char* name) const { return side_path(checkpoint_.path(), name); }

  bool has(const char* name) const { return is_present(path_of(name)); }

  template <class Action>
  void within(const char* name, Action action) {
    naming_source(path_of(name), [&] {
      try {
        action();
      } catch (const Json::exception& error) {
        fail("a field is missing or of the wrong type: {}", error.what());
      }
    });
  }

  void read_tokenizer_json() {
    spec_.source = path_of("tokenizer.json");
    const MappedFile file(spec_.source);
    refuse_placeholder(file);
    within("tokenizer.json", [&] {
      const Json document = stream_tokenizer_json(file.text(), spec_);
      read_components(document, spec_);
      for (const Json& entry : member_of(document, "added_tokens")) {
        note_addition(entry.at("id"), entry);
      }
    });
  }

  void read_tokenizer_model() {
    spec_.source = path_of("tokenizer.model");
    const MappedFile file(spec_.source);
    refuse_placeholder(file);
    within("tokenizer.model", [&] { read_sentencepiece_model(file.text(), spec_); });
    within(kSettings, [&] {
      if (!flag_or(settings_, "add_prefix_space", spec_.space_prefix != SpacePrefix::kNever)) {
        spec_.space_prefix = SpacePrefix::kNever;
      } else if (!flag_or(settings_, "legacy", true)) {
        spec_.space_prefix = SpacePrefix::kFirstIfMissing;
        spec_.marks_spaces_early = false;
      }
      read_added_tokens_decoder();
    });
    const Json added = checkpoint_.side_file("added_tokens.json");
    within("added_tokens.json", [&] {
      for (const auto& entry : added.items()) {
        note_addition(entry.value(), {{"content", entry.key()}, {"normalized", false}});
      }
    });
  }

  void read_added_tokens_decoder() {
    for (const auto& entry : member_of(settings_, "added_tokens_decoder").items()) {
      const std::optional<int64_t> id = read_decimal<int64_t>(entry.key());
      if (!id) fail("the key {} of added_tokens_decoder is not an id", excerpt(entry.key()));
      note_addition(*id, entry.value());
    }
  }

  // The first mention of an id stands.
  void note_addition(const Json& id, const Json& entry) {
    const bool special = flag_or(entry, "special", false);
    const AddedToken options = {.token = token_in(id, kMaxVocabularySize, "an added token's id"),
                                .lstrip = flag_or(entry, "lstrip", false),
                                .rstrip = flag_or(entry, "rstrip", false),
                                .single_word = flag_or(entry, "single_word", false),
                                .normalized = flag_or(entry, "normalized", !special)};
    additions_.emplace(options.token,
                       Addition{entry.at("content").get<std::string>(), special, options});
  }

  void apply_additions() {
    if (additions_.empty()) return;
    std::erase_if(spec_.added, [&](AddedToken added) { return additions_.contains(added.token); });
    const size_t size = std::max(spec_.tokens.size(), additions_.rbegin()->first + 1);
    spec_.types.resize(size, TokenType::kUnused);
    if (!spec_.scores.empty()) spec_.scores.resize(size);
    StringList tokens;
    for (size_t id = 0; id < size; ++id) {
      const auto found = additions_.find(id);
      if (found == additions_.end()) {
        tokens.push_back(id < spec_.tokens.size() ? spec_.tokens[id] : "");
        continue;
      }
      const Addition& addition = found->second;
      tokens.push_back(addition.text);
      spec_.types[id] = addition.special ? TokenType::kControl : TokenType::kUserDefined;
      spec_.added.push_back(addition.options);
    }
    spec_.tokens = std::move(tokens);
  }

  void read_special_tokens() {
    std::optional<Token> bos = named_token("bos_token");
    if (const auto eos = named_token("eos_token")) spec_.eos = {*eos};
    const Json generation = checkpoint_.side_file("generation_config.json");
    std::vector<Token> numbered_bos;
    for (const auto& source : {std::pair("generation_config.json", &generation),
                               std::pair("config.json", &checkpoint_.config())}) {
      within(source.first, [&] {
        append_ids(*source.second, "bos_token_id", numbered_bos);
        append_ids(*source.second, "eos_token_id", spec_.eos);
      });
    }
    // Qwen's tokenizer says that it has no BOS, although its config.json numbers one.
    if (!bos && !settings_.contains("bos_token") && !numbered_bos.empty()) bos = numbered_bos[0];
    if (!spec_.bos) spec_.bos = bos;
    within(kSettings, [&] {
      spec_.add_bos = flag_or(settings_, "add_bos_token", spec_.add_bos);
      if (flag_or(settings_, "add_eos_token", false) && spec_.trailing.empty()) {
        if (spec_.eos.empty()) fail("add_eos_token is set, but there is no eos_token");
        spec_.trailing = {spec_.eos.front()};
      }
    });
  }

  // transformers lets these settings overrule a BERT's tokenizer.json, and sentence-transformers
  // has one more.
  void read_letter_case() {
    Cleaning& cleaning = spec_.cleaning;
    within(kSettings, [&] {
      if (spec_.algorithm != Algorithm::kWordPiece ||
          !text_in(settings_, "tokenizer_class").starts_with("Bert") ||
          !settings_.contains("do_lower_case")) {
        return;
      }
      cleaning.lower_cases = flag_or(settings_, "do_lower_case", true);
      cleaning.strips_accents = flag_or(settings_, "strip_accents", cleaning.lower_cases);
      cleaning.isolates_ideographs = flag_or(settings_, "tokenize_chinese_chars", true);
    });
    constexpr const char* kModule = "sentence_bert_config.json";
    const Json module = checkpoint_.side_file(kModule);
    within(kModule, [&] { cleaning.lower_cases |= flag_or(module, "do_lower_case", false); });
  }

  std::optional<Token> named_token(const char* key) {
    const bool in_settings = !member_of(settings_, key).is_null();
    const char* file = in_settings ? kSettings : "special_tokens_map.json";
    const Json value =
        in_settings ? settings_.at(key) : member_of(checkpoint_.side_file(file), key);
    std::optional<Token> token;
    if (value.is_null()) return token;
    within(file, [&] {
      const auto text = (value.is_object() ? value.at("content") : value).get<std::string>();
      if (text.empty()) return;
      token = token_spelled(text, spec_);
      if (!token) fail("{} is {}, which is not in {}", key, excerpt(text), spec_.source);
    });
    return token;
  }

  void append_ids(const Json& config, const char* key, std::vector<Token>& tokens) const {
    // Iterating a lone number visits it once, and null not at all.
    for (const Json& value : member_of(config, key)) {
      if (value == -1) continue;
      const Token token = token_in(value, spec_.tokens.size(), key);
      if (!is_among(token, tokens)) tokens.push_back(token);
      if (tokens.size() > kMostListedIds) fail("{} lists more than {} ids", key, kMostListedIds);
    }
  }

  const Checkpoint& checkpoint_;
  const Json settings_;
  std::map<size_t, Addition> additions_;
  Spec spec_;
};

}  // namespace

std::optional<Token> token_spelled(std::string_view text, const Spec& spec) {
  for (size_t id = spec.tokens.size(); id-- > 0;) {
    if (spec.tokens[id] == text) return static_cast<Token>(id);
  }
  return std::nullopt;
}

bool flag_or(const Json& object, std::string_view key, bool fallback) {
  const Json& value = member_of(object, key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) fail("{} is not true or false", key);
  return value.get<bool>();
}

Token token_in(const Json& id, size_t limit, std::string_view what) {
  if (!id.is_number_integer()) fail("{} is not an id, but {}", what, excerpt(dump_json(id)));
  return checked_token(id.get<int64_t>(), limit, what);
}

Spec read_folder_spec(const Checkpoint& checkpoint) { return FolderReader(checkpoint).read(); }

}  // namespace lathe::bpe
