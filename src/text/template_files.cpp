#include "text/template_files.h"

#include "base/error.h"
#include "base/json_members.h"
#include "base/mapped_file.h"
#include "base/placeholder.h"
#include "base/strings.h"
#include "formats/adapter.h"
#include "formats/checkpoint.h"
#include "formats/model_folder.h"
#include "text/chat_template.h"
#include "text/jinja/budget.h"
#include "text/tokenizer.h"

namespace lathe {
namespace {

using TemplateSources = std::map<std::string, TemplateSource>;

TemplateSources templates_in_gguf(const Checkpoint& checkpoint) {
  constexpr std::string_view kKey = "tokenizer.chat_template";
  TemplateSources found;
  for (const auto& entry : checkpoint.metadata().entries()) {
    const std::string& key = entry.first;
    if (!key.starts_with(kKey) || (key != kKey && key[kKey.size()] != '.')) continue;
    found[key == kKey ? "default" : key.substr(kKey.size() + 1)] = {
        checkpoint.metadata().text(key).value(), checkpoint.path().string()};
  }
  return found;
}

TemplateSources templates_in_own_files(const std::filesystem::path& folder) {
  TemplateSources found;
  for (const auto& [name, relative] : {std::pair{"default", "chat_template.jinja"},
                                       {"default", "additional_chat_templates/default.jinja"},
                                       {"tool_use", "additional_chat_templates/tool_use.jinja"}}) {
    const std::filesystem::path path = folder / relative;
    if (!is_present(path)) continue;
    const MappedFile file(path);
    if (file.text().starts_with("version https://git-lfs")) refuse_placeholder(file);
    // One byte past the limit is enough for the parser to refuse it.
    found[name] = {std::string(file.text().substr(0, jinja::kMaxSourceBytes + 1)), path.string()};
  }
  return found;
}

TemplateSources templates_in_json(const std::filesystem::path& path) {
  if (!is_present(path)) return {};
  const Json file = read_json_file(path);
  const Json& field = member_of(file, "chat_template");
  if (field.is_null()) return {};
  const std::string origin = path;
  TemplateSources found;
  const auto add = [&](const Json& name, const Json& text) {
    if (!name.is_string() || !text.is_string()) {
      fail("{}: chat_template must be a string, or a list of objects with a name and a template",
           origin);
    }
    found[name.get<std::string>()] = {text.get<std::string>(), origin};
  };
  if (field.is_object()) {
    for (const auto& [name, text] : field.get_ref<const Json::object_t&>()) add(name, text);
  } else if (field.is_array()) {
    for (const Json& entry : field) add(member_of(entry, "name"), member_of(entry, "template"));
  } else {
    add("default", field);
  }
  return found;
}

TemplateSources templates_in_folder(const std::filesystem::path& folder) {
  for (const std::filesystem::path& place : {folder, folder / kPlainTokenizerFolder}) {
    TemplateSources found = templates_in_own_files(place);
    if (found.empty()) found = templates_in_json(place / "chat_template.json");
    if (found.empty()) found = templates_in_json(place / "tokenizer_config.json");
    if (!found.empty()) return found;
  }
  return {};
}

ChatTemplate::SpecialTokens special_tokens_in_gguf(const Checkpoint& checkpoint,
                                                   const Tokenizer& tokenizer) {
  ChatTemplate::SpecialTokens tokens;
  if (const auto bos = tokenizer.bos()) tokens["bos_token"] = tokenizer.piece(*bos);
  if (const auto eos = tokenizer.eos()) tokens["eos_token"] = tokenizer.piece(*eos);
  const auto read = [&](const char* name, const char* key) {
    const auto id = checkpoint.metadata().integer(key);
    if (id && *id >= 0 && static_cast<size_t>(*id) < tokenizer.size()) {
      tokens[name] = tokenizer.piece(static_cast<Token>(*id));
    }
  };
  read("bos_token", "tokenizer.ggml.bos_token_id");
  read("eos_token", "tokenizer.ggml.eos_token_id");
  for (const auto& [name, key] : kTemplateTokenKeys) read(name, key);
  return tokens;
}

// A token is a string or an object with its `content`, and null takes a default away.
void read_special_tokens(const Json& fields, ChatTemplate::SpecialTokens& tokens) {
  if (!fields.is_object()) return;
  for (const auto& [name, field] : fields.get_ref<const Json::object_t&>()) {
    if (!name.ends_with("_token")) continue;
    const Json& text = field.contains("content") ? field["content"] : field;
    if (text.is_string()) tokens[name] = text.get<std::string>();
    if (text.is_null()) tokens.erase(name);
  }
}

ChatTemplate::SpecialTokens special_tokens_in_folder(const Checkpoint& checkpoint) {
  const Json config = checkpoint.side_file("tokenizer_config.json");
  ChatTemplate::SpecialTokens tokens;
  if (is_among(text_in(config, "tokenizer_class"), {"LlamaTokenizer", "LlamaTokenizerFast"})) {
    tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  }
  read_special_tokens(config, tokens);
  for (const char* group : {"extra_special_tokens", "model_specific_special_tokens"}) {
    read_special_tokens(member_of(config, group), tokens);
  }
  // transformers reads the older file only beside a config of the older kind.
  if (!config.contains("added_tokens_decoder")) {
    read_special_tokens(checkpoint.side_file("special_tokens_map.json"), tokens);
  }
  return tokens;
}

}  // namespace

ChatTemplate::SpecialTokens ChatTemplate::special_tokens(const Checkpoint& checkpoint,
                                                         const Tokenizer& tokenizer) {
  return checkpoint.container() == Container::kGguf ? special_tokens_in_gguf(checkpoint, tokenizer)
                                                    : special_tokens_in_folder(checkpoint);
}

std::map<std::string, TemplateSource> find_chat_templates(const Checkpoint& checkpoint) {
  const Adapter* adapter = checkpoint.adapter();
  if (adapter != nullptr && adapter->container() == Container::kFolder) {
    if (TemplateSources found = templates_in_folder(adapter->path()); !found.empty()) return found;
  }
  return checkpoint.container() == Container::kGguf ? templates_in_gguf(checkpoint)
                                                    : templates_in_folder(checkpoint.path());
}

}  // namespace lathe
