#pragma once

#include <memory>
#include <optional>
#include <string>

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

  const std::string& source() const;

  // `messages` is an array of objects, and `variables` an object of further template variables
  // such as `tools` and `enable_thinking`. Every string in either counts as the request's, except
  // a role that is one of the standard ones. Throws `Error` if the template refuses them.
  MarkedText render(const Json& messages, const Json& variables, Ending ending) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace lathe
