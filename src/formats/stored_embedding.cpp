#include "formats/stored_embedding.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/json_members.h"
#include "formats/embedding_modules.h"

namespace lathe {
namespace {

constexpr std::array kEmbeddingFlags{
    std::pair{"lathe.embedding.normalize", &StoredEmbedding::normalizes},
    std::pair{"lathe.embedding.raw_scores", &StoredEmbedding::scores_are_logits},
    std::pair{"lathe.embedding.include_prompt", &StoredEmbedding::pools_prompt}};
constexpr std::array kEmbeddingLimits{
    std::pair{"lathe.embedding.max_seq_length", &StoredEmbedding::longest_input},
    std::pair{"lathe.embedding.truncate_dim", &StoredEmbedding::dimensions}};
constexpr const char* kDefaultPromptKey = "lathe.embedding.default_prompt_name";
constexpr std::string_view kPromptKeys = "lathe.embedding.prompt.";
constexpr const char* kUsageFile = "config_sentence_transformers.json";

// transformers writes a huge number for no limit.
std::optional<size_t> stated_limit(const Json& value, std::string_view source,
                                   std::string_view key) {
  if (value.is_null() || (value.is_number() && value.get<double>() > INT32_MAX))
    return std::nullopt;
  if (!value.is_number() || value.get<double>() < 1)
    fail("{}: {} must be a positive number", source, key);
  return value.get<size_t>();
}

// sentence-transformers has kept it in three places.
bool leaves_logits(const Checkpoint& folder, const Json& usage) {
  const Json& config = folder.config();
  for (const std::string& name :
       {text_in(usage, "activation_fn"),
        text_in(member_of(config, "sentence_transformers"), "activation_fn"),
        text_in(config, "sbert_ce_default_activation_function")}) {
    if (name.empty()) continue;
    if (name.ends_with(".Identity") || name.ends_with(".Sigmoid"))
      return name.ends_with(".Identity");
    fail("{}: the scores' activation is \"{:.80}\", but lathe runs Identity and Sigmoid",
         folder.path().string(), name);
  }
  return false;
}

StoredEmbedding embedding_of_folder(const Checkpoint& folder) {
  const EmbeddingModules modules = read_embedding_modules(folder);
  const Json usage = folder.side_file(kUsageFile);
  const Json transformer = folder.side_file("sentence_bert_config.json");
  if (modules.pooling && modules.pooling != StoredPooling::kRank &&
      member_of(transformer, "modality_config").contains("message")) {
    fail("{}: this model embeds texts through its chat template, which lathe does not do",
         folder.path().string());
  }
  StoredEmbedding stored;
  stored.normalizes =
      modules.normalizes || !modules.pooling || modules.pooling == StoredPooling::kRank;
  stored.pools_prompt = modules.pools_prompt;
  stored.scores_are_logits = leaves_logits(folder, usage);
  for (const auto& [file, key] : {std::pair{"sentence_bert_config.json", "max_seq_length"},
                                  {"tokenizer_config.json", "model_max_length"}}) {
    if (stored.longest_input) break;
    stored.longest_input =
        stated_limit(member_of(folder.side_file(file), key), (folder.path() / file).string(), key);
  }
  stored.dimensions = stated_limit(member_of(usage, "truncate_dim"),
                                   (folder.path() / kUsageFile).string(), "truncate_dim");
  for (const auto& prompt : member_of(usage, "prompts").items()) {
    const Json& text = prompt.value();
    if (!text.is_null() && !text.is_string())
      fail("{}: each of the prompts must be a string", (folder.path() / kUsageFile).string());
    stored.prompts[prompt.key()] = text.is_null() ? "" : text.get<std::string>();
  }
  stored.default_prompt_name = text_in(usage, "default_prompt_name");
  return stored;
}

StoredEmbedding embedding_of_keys(const Metadata& keys) {
  StoredEmbedding stored;
  for (const auto& [key, flag] : kEmbeddingFlags)
    stored.*flag = keys.flag(key).value_or(stored.*flag);
  for (const auto& [key, limit] : kEmbeddingLimits) {
    if (const MetadataValue* value = keys.find(key))
      stored.*limit = stated_limit(to_json(*value), keys.source(), key);
  }
  for (const auto& [key, value] : keys.entries()) {
    if (key.starts_with(kPromptKeys))
      stored.prompts[key.substr(kPromptKeys.size())] = *keys.text(key);
  }
  stored.default_prompt_name = keys.text(kDefaultPromptKey).value_or("");
  return stored;
}

}  // namespace

StoredEmbedding read_stored_embedding(const Checkpoint& checkpoint) {
  StoredEmbedding stored = checkpoint.container() == Container::kFolder
                               ? embedding_of_folder(checkpoint)
                               : embedding_of_keys(checkpoint.metadata());
  const std::string& name = stored.default_prompt_name;
  if (!name.empty() && !stored.prompts.contains(name)) {
    fail("{}: default_prompt_name is \"{:.80}\", which is not among the prompts",
         checkpoint.path().string(), name);
  }
  return stored;
}

void write_stored_embedding(const StoredEmbedding& stored, Metadata& keys) {
  const StoredEmbedding usual;
  for (const auto& [key, flag] : kEmbeddingFlags) {
    if (stored.*flag != usual.*flag) keys.set(key, stored.*flag);
  }
  for (const auto& [key, limit] : kEmbeddingLimits) {
    if (const std::optional<size_t> value = stored.*limit)
      keys.set(key, static_cast<uint32_t>(*value));
  }
  for (const auto& [name, text] : stored.prompts)
    keys.set(fmt::format("{}{}", kPromptKeys, name), text);
  if (!stored.default_prompt_name.empty()) keys.set(kDefaultPromptKey, stored.default_prompt_name);
}

}  // namespace lathe
