#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/marked_text.h"

namespace lathe {

class Checkpoint;
class Tokenizer;

// A model's own Jinja chat template, rendered as transformers renders it. Safe to share between
// threads.
class ChatTemplate {
 public:
  enum class Ending {
    kNewReply,      // `add_generation_prompt`
    kContinueLast,  // `continue_final_message`
    kClosed,
  };

  // Nothing if the model has no template. Throws if it has one that does not parse.
  static std::optional<ChatTemplate> load(const Checkpoint& checkpoint, const Tokenizer& tokenizer);

  // Variables such as `bos_token`, whose text may become special tokens.
  using SpecialTokens = std::map<std::string, std::string, std::less<>>;
  static SpecialTokens special_tokens(const Checkpoint& checkpoint, const Tokenizer& tokenizer);

  // A template from elsewhere than a model. Errors about its syntax begin with `origin`.
  static ChatTemplate from_source(std::string source, std::string_view origin,
                                  SpecialTokens tokens);
  static ChatTemplate from_file(const std::filesystem::path& path, SpecialTokens tokens);

  // Of the template that is used without tools, or else of the only one.
  const std::string& source() const;

  // `messages` is an array of objects, and `variables` an object of further template variables
  // such as `tools` and `enable_thinking`. Every string in either counts as the request's, except
  // a role that is one of the standard ones. Throws `Error` if the template refuses them, or
  // if a variable would replace `messages`, `add_generation_prompt`, a special token or a function.
  MarkedText render(const Json& messages, const Json& variables, Ending ending) const;

 private:
  struct Parts;
  explicit ChatTemplate(Parts parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace lathe
