#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "engine/request.h"
#include "text/reply/reply_parser.h"

namespace lathe {
class ChatEngine;
}

namespace lathe::cli {

struct Message {
  std::string text;
  std::vector<std::string> images;  // whole files, which go before the text
};

struct Exchange {
  Message message;
  std::string reply;
};

struct Conversation {
  std::optional<std::string> system;  // absent: the template's
  std::vector<Exchange> exchanges;
  size_t forgotten = 0;  // how many of the oldest no longer fit the context
};

struct ReplyOptions {
  Request request;  // all but the prompt
  std::optional<Json> schema;
  std::optional<bool> reasoning;
  bool raw = false;  // each message is continued on its own, with no template
};

struct Prompt {
  Request request;
  ReplyParser parser{};  // gives the text to show
  size_t forgotten = 0;  // what the conversation's count becomes once it is sent
};

// The prompt for a further message, with as much of the conversation as fits the context.
Prompt prompt_for(const ChatEngine& engine, const Conversation& conversation,
                  const Message& message, const ReplyOptions& options);

}  // namespace lathe::cli
