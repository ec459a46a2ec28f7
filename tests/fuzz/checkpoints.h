#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "formats/checkpoint.h"
#include "formats/files.h"
#include "fuzz/inputs.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace lathe::fuzz {

// A checkpoint that has opened promises that all its tensors are there.
inline void decode_tensors(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    require(checkpoint.find(tensor.name) == &tensor, "a tensor is found by its name");
    must_succeed([&] { test::decoded(tensor); });
  }
}

inline void use_tokenizer(const Checkpoint& checkpoint, std::string_view text) {
  const Tokenizer tokenizer(checkpoint);
  for (const auto specials : {Tokenizer::Specials::kParse, Tokenizer::Specials::kAsText}) {
    const std::vector<Token> tokens = tokenizer.with_bos(tokenizer.encode(text, specials));
    for (const Token token : tokens) {
      require(token >= 0 && static_cast<size_t>(token) < tokenizer.size(), "an id is a token's");
    }
    tokenizer.decode(tokens);
  }
  tokenizer.token_index();
  if (const auto chat = ChatTemplate::load(checkpoint, tokenizer)) {
    const Json messages = Json::array({{{"role", "user"}, {"content", text}}});
    tokenizer.encode(chat->render(messages, nullptr, ChatTemplate::Ending::kNewReply));
  }
}

}  // namespace lathe::fuzz
