#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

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

// What has been said so far, and how much of it fits the context.
class Conversation {
 public:
  struct Prompt {
    Request request;
    ReplyParser parser{};  // gives the text to show
    size_t forgotten = 0;  // how many of the oldest exchanges it leaves out
  };

  Conversation(const ChatEngine& engine, std::optional<std::string> system)
      : engine_(engine), system_(std::move(system)) {}

  // Changes nothing, so that a message which is refused costs no history.
  Prompt prompt_for(const Message& message, const Request& request) const;
  void forget_oldest(size_t count);
  void add(Message message, std::string reply);
  size_t size() const { return exchanges_.size(); }
  const std::string& message(size_t index) const { return exchanges_.at(index).message.text; }

 private:
  struct Exchange {
    Message message;
    std::string reply;
  };

  Prompt prepare(std::span<const Exchange> history, const Message& message,
                 const Request& request) const;

  const ChatEngine& engine_;
  std::optional<std::string> system_;
  std::vector<Exchange> exchanges_;
};

}  // namespace lathe::cli
