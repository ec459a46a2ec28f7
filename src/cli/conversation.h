#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace lathe {
class Engine;
}

namespace lathe::cli {

// What has been said so far, and how much of it fits the context.
class Conversation {
 public:
  struct Prompt {
    std::vector<Token> tokens;
    size_t forgotten = 0;  // how many of the oldest exchanges it leaves out
  };

  Conversation(const Engine& engine, std::optional<std::string> system)
      : engine_(engine), system_(std::move(system)) {}

  // Changes nothing, so that a message which is refused costs no history.
  Prompt prompt_for(const std::string& message, std::optional<size_t> max_tokens) const;
  void forget_oldest(size_t count);
  void add(std::string message, std::string reply);
  size_t size() const { return exchanges_.size(); }
  const std::string& message(size_t index) const { return exchanges_.at(index).message; }

 private:
  struct Exchange {
    std::string message;
    std::string reply;
  };

  std::vector<Token> encode(std::span<const Exchange> history, const std::string& message) const;

  const Engine& engine_;
  std::optional<std::string> system_;
  std::vector<Exchange> exchanges_;
};

}  // namespace lathe::cli
