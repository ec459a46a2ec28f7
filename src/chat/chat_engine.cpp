#include "chat/chat_engine.h"

#include "base/log.h"
#include "formats/checkpoint.h"
#include "models/registry.h"
#include "text/tokenizer.h"

namespace lathe {

// What is read before the weights, so that a faulty template file is refused at once.
struct ChatEngine::Opened {
  Opened(const std::filesystem::path& model, const EngineOptions& options)
      : checkpoint(open_checkpoint(model, options)),
        architecture(describe(checkpoint, options.head_type)),
        tokenizer(checkpoint) {
    if (options.chat_template_file.empty()) return;
    given_template = ChatTemplate::from_file(options.chat_template_file,
                                             ChatTemplate::special_tokens(checkpoint, tokenizer));
  }

  Checkpoint checkpoint;
  std::unique_ptr<Architecture> architecture;
  Tokenizer tokenizer;
  std::optional<ChatTemplate> given_template;
};

ChatEngine::ChatEngine(Resources& resources, const std::filesystem::path& model,
                       const EngineOptions& options)
    : ChatEngine(resources, Opened(model, options), options) {}

// A model whose own template is unusable can still complete plain text.
ChatEngine::ChatEngine(Resources& resources, Opened&& opened, const EngineOptions& options)
    : Engine(resources, *opened.architecture, std::move(opened.tokenizer), options),
      template_(std::move(opened.given_template)),
      template_problem_(
          "the model has no chat template; use its instruct version, give --chat-template-file, or "
          "send plain text with /v1/completions or `lathe run --raw`") {
  try {
    if (!template_ && !trained_pooling())
      template_ = ChatTemplate::load(opened.checkpoint, tokenizer());
  } catch (const Error& error) {
    template_problem_ = error.what();
    log::warning("chat is unavailable: {}", template_problem_);
  }
}

const ChatTemplate& ChatEngine::chat_template() const {
  require_writing();
  if (!template_) throw RequestError("messages", template_problem_);
  return *template_;
}

}  // namespace lathe
