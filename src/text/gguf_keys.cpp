#include "text/gguf_keys.h"

#include <algorithm>

#include "base/strings.h"
#include "formats/checkpoint.h"
#include "text/bpe/folder_files.h"
#include "text/chat_template.h"
#include "text/rerank_template.h"
#include "text/template_files.h"
#include "text/tokenizer.h"

namespace lathe {
namespace {

void write_named_tokens(const ChatTemplate::SpecialTokens& named, const bpe::Spec& spec,
                        size_t vocabulary, Metadata& keys) {
  for (const auto& [name, key] : kTemplateTokenKeys) {
    const auto text = named.find(name);
    if (text == named.end() || keys.find(key) != nullptr) continue;
    const std::optional<Token> token = bpe::token_spelled(text->second, spec);
    if (token && static_cast<size_t>(*token) < vocabulary)
      keys.set(key, static_cast<uint32_t>(*token));
  }
}

void write_templates(const Checkpoint& folder, Metadata& keys) {
  std::vector<std::string> names;
  for (auto& [name, source] : find_chat_templates(folder)) {
    const bool is_default = name == "default";
    keys.set(is_default ? "tokenizer.chat_template" : "tokenizer.chat_template." + name,
             std::move(source.text));
    if (!is_default) names.push_back(name);
  }
  if (!names.empty()) keys.set("tokenizer.chat_templates", std::move(names));
}

// Other engines can append only EOS, so a model that appends another ending gets that one as its
// EOS, unless a template would notice.
void make_trailing_token_eos(const Checkpoint& folder, const Tokenizer& tokenizer,
                             bpe::Spec& spec) {
  if (spec.trailing.size() != 1 || !tokenizer.ends_generation(spec.trailing.front())) return;
  for (const auto& [name, source] : find_chat_templates(folder)) {
    if (contains(source.text, "eos_token")) return;
  }
  std::erase(spec.eos, spec.trailing.front());
  spec.eos.insert(spec.eos.begin(), spec.trailing.front());
}

}  // namespace

void write_tokenizer_keys(const Checkpoint& folder, size_t vocabulary, Metadata& keys) {
  bpe::Spec spec = bpe::read_folder_spec(folder);
  const std::vector<Token> endings = spec.eos;
  spec.eos.resize(std::min<size_t>(endings.size(), 1));
  const Tokenizer tokenizer(spec);
  // A GGUF has few keys for them, so the markers that every engine knows are left out.
  for (const Token token : endings) {
    if (!tokenizer.ends_generation(token)) spec.eos.push_back(token);
  }
  make_trailing_token_eos(folder, tokenizer, spec);
  bpe::write_gguf_spec(spec, vocabulary, keys);
  write_named_tokens(ChatTemplate::special_tokens(folder, tokenizer), spec, vocabulary, keys);
  if (const auto rerank = RerankTemplate::load(folder, tokenizer)) {
    keys.set(RerankTemplate::kGgufKey, rerank->source());
    keys.set("tokenizer.chat_templates", std::vector<std::string>{"rerank"});
  } else {
    write_templates(folder, keys);
  }
}

}  // namespace lathe
