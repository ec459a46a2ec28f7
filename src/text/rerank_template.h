#pragma once

#include <optional>
#include <string>

namespace lathe {

class Checkpoint;
class Tokenizer;

// The prompt in which a language model is asked whether a document answers a query.
struct RerankTemplate {
  static constexpr const char* kGgufKey = "tokenizer.chat_template.rerank";

  // Nothing unless the model ranks and has one. A folder has it as its chat template, with the
  // roles `query` and `document`.
  static std::optional<RerankTemplate> load(const Checkpoint& checkpoint,
                                            const Tokenizer& tokenizer);

  // As a GGUF has it.
  std::string source() const { return before + "{query}" + between + "{document}" + after; }

  std::string before;
  std::string between;
  std::string after;
};

}  // namespace lathe
