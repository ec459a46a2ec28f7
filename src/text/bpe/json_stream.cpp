#include <nlohmann/json.hpp>

#include "base/json_reader.h"
#include "base/text_file.h"
#include "text/bpe/folder_files.h"

namespace lathe::bpe {
namespace {

void add_in_order_of_ids(const StringList& spellings, const std::vector<Token>& ids, Spec& spec) {
  std::vector<std::string_view> by_id;
  for (size_t entry = 0; entry < ids.size(); ++entry) {
    const auto id = static_cast<size_t>(ids[entry]);
    if (id >= by_id.size()) by_id.resize(id + 1);
    if (!by_id[id].empty()) fail("model.vocab gives the id {} to two tokens", id);
    by_id[id] = spellings[entry];
  }
  for (const std::string_view spelling : by_id) {
    spec.tokens.push_back(spelling);
    spec.types.push_back(spelling.empty() ? TokenType::kUnused : TokenType::kNormal);
  }
}

// It is "a b" or ["a", "b"].
void add_json_merge(const Json& merge, StringList& merges) {
  const auto text_of = [](const Json& value) -> const std::string& {
    if (!value.is_string()) fail("model.merges holds a value that is not a token");
    return value.get_ref<const std::string&>();
  };
  if (merges.size() / 2 == kMaxMerges) fail("there are more than {} merges", kMaxMerges);
  if (!merge.is_array()) return append_merge(text_of(merge), merges);
  if (merge.size() != 2) fail("merge {} is not two tokens", merges.size() / 2);
  for (const Json& token : merge) merges.push_back(text_of(token));
}

// It is ["a", -1.5].
void add_scored_token(const Json& entry, Spec& spec) {
  if (!entry.is_array() || entry.size() != 2 || !entry[0].is_string() || !entry[1].is_number())
    fail("model.vocab holds a value that is not a token with its score");
  checked_token(static_cast<int64_t>(spec.tokens.size()), kMaxVocabularySize,
                "an id in model.vocab");
  spec.tokens.push_back(entry[0].get_ref<const std::string&>());
  spec.types.push_back(TokenType::kNormal);
  spec.scores.push_back(entry[1].get<float>());
}

}  // namespace

Json stream_tokenizer_json(std::string_view text, Spec& spec) {
  StringList spellings;
  std::vector<Token> ids;
  JsonReader reader{.source = "the file", .remedy = "if the file is cut short, download it again"};
  reader.take = [&](std::span<const JsonLevel> path, const Json& value) {
    if (path.size() != 3 || path[0].key != "model") return false;
    if (path[1].key == "merges" && !path[2].is_object) {
      add_json_merge(value, spec.merges);
      return true;
    }
    if (path[1].key != "vocab") return false;
    if (!path[2].is_object) {
      add_scored_token(value, spec);
      return true;
    }
    if (!value.is_number_unsigned()) fail("model.vocab holds a value that is not an id");
    ids.push_back(checked_token(value.get<int64_t>(), kMaxVocabularySize, "an id in model.vocab"));
    spellings.push_back(path[2].key);
    return true;
  };
  Json document = reader.read(DecodedText(text, "the file").view());
  add_in_order_of_ids(spellings, ids, spec);
  return document;
}

}  // namespace lathe::bpe
