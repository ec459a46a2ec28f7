#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>

namespace lathe {

class Checkpoint;

// The tokens other than BOS and EOS that templates may use by name, and their keys in a GGUF.
inline constexpr std::array kTemplateTokenKeys{
    std::pair{"unk_token", "tokenizer.ggml.unknown_token_id"},
    std::pair{"sep_token", "tokenizer.ggml.seperator_token_id"},  // so spelt in GGUF
    std::pair{"pad_token", "tokenizer.ggml.padding_token_id"},
    std::pair{"cls_token", "tokenizer.ggml.cls_token_id"},
    std::pair{"mask_token", "tokenizer.ggml.mask_token_id"}};

struct TemplateSource {
  std::string text;
  std::string origin;  // the file, for errors
};

// A model's chat templates by name; an unnamed one is "default". Those that an adapter was
// trained with take the place of its base's.
std::map<std::string, TemplateSource> find_chat_templates(const Checkpoint& checkpoint);

}  // namespace lathe
