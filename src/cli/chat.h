#pragma once

#include <optional>
#include <string>

#include "cli/conversation.h"
#include "engine/engine.h"

namespace lathe::cli {

struct ChatOptions {
  Request request;  // all but the prompt
  std::optional<std::string> system;
  bool raw = false;
};

// Sends messages to a model, with replies on standard output and notes on standard error.
class Chat {
 public:
  Chat(Engine& engine, ChatOptions options);

  void answer(const std::string& message);
  // Reads messages from the terminal until the user leaves.
  void converse(FILE* screen);

 private:
  Conversation::Prompt prompt_for(const std::string& message) const;
  void forget_to_make_room(size_t count);
  void obey(const std::string& command);

  Engine& engine_;
  ChatOptions options_;
  Conversation conversation_;
};

}  // namespace lathe::cli
