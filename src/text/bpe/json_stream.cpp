#include "base/json_reader.h"
#include "text/bpe/folder_files.h"

namespace lathe::bpe {
namespace {

// Puts the tokens in the order of their ids.
void read_json_vocabulary(JsonReader& reader, Spec& spec) {
  StringList spellings;
  std::vector<Token> ids;
  reader.read_object([&](const std::string& spelling) {
    const Json id = reader.read_value();
    if (!id.is_number_unsigned()) fail("model.vocab holds a value that is not an id");
    ids.push_back(checked_token(id.get<int64_t>(), kMaxVocabularySize, "an id in model.vocab"));
    spellings.push_back(spelling);
  });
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

// Each is "a b" or ["a", "b"].
void read_json_merges(JsonReader& reader, StringList& merges) {
  constexpr size_t kLeastMergeBytes = sizeof R"("a ",)" - 1;
  if (reader.unread().size() > kMaxMerges * kLeastMergeBytes &&
      count_json(reader.unread()).items > kMaxMerges) {
    fail("there are more than {} merges", kMaxMerges);
  }
  const auto read_text = [&] {
    if (!reader.is_at('"')) fail("model.merges holds a value that is not a token");
    return reader.read_string();
  };
  reader.read_array([&] {
    const size_t before = merges.size();
    if (!reader.is_at('[')) return append_merge(read_text(), merges);
    reader.read_array([&] { merges.push_back(read_text()); });
    if (merges.size() != before + 2) fail("merge {} is not two tokens", before / 2);
  });
}

}  // namespace

Json stream_tokenizer_json(std::string_view text, Spec& spec) {
  JsonReader reader(text, "the file", "if the file is cut short, download it again");
  const auto read_model_member = [&](std::string_view key) -> Json {
    if (key == "vocab" && reader.is_at('{')) {
      read_json_vocabulary(reader, spec);
    } else if (key == "merges" && reader.is_at('[')) {
      read_json_merges(reader, spec.merges);
    } else {
      return reader.read_value();
    }
    return nullptr;
  };
  const auto read_section = [&](std::string_view key) {
    if (key != "model" || !reader.is_at('{')) return reader.read_value();
    return reader.build_object(read_model_member);
  };
  Json document = reader.is_at('{') ? reader.build_object(read_section) : reader.read_value();
  reader.expect_end();
  return document;
}

}  // namespace lathe::bpe
