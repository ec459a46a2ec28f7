#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chat/chat_engine.h"
#include "cli/conversation.h"

namespace lathe::cli {

struct ImageFile {
  explicit ImageFile(const std::filesystem::path& file);

  std::filesystem::path path;
  std::string contents;
};

// A model, with the options that its files and the command line give it.
struct OpenedModel {
  std::string name;
  std::unique_ptr<ChatEngine> engine;
  ReplyOptions options;
};

// A conversation with one model at a time. Whatever throws leaves the conversation as it was.
class TerminalChat {
 public:
  using Opener = std::function<OpenedModel(const std::string& name)>;

  TerminalChat(Opener open, const std::string& model, std::optional<std::string> system);

  Conversation& conversation() { return conversation_; }
  const OpenedModel& model();

  // The image goes with the next message.
  void attach(const ImageFile& image);
  void answer(const std::string& text);
  // Replaces the last reply, unless the new one is stopped before it begins.
  void retry();
  void start_over(Conversation conversation);
  // See `set_reply_option`. It also holds for later models.
  void set(const std::string& name, const std::string& value);
  // The old model leaves memory first. If the new one fails, the old is opened again when needed.
  void switch_to(const std::string& name);

 private:
  OpenedModel open(const std::string& name) const;
  bool send(Message message, const ReplyOptions& options);
  void forget_to_make_room(size_t forgotten);

  Opener open_;
  OpenedModel model_;
  std::vector<std::pair<std::string, std::string>> settings_;
  Conversation conversation_;
  std::vector<std::string> attached_;
  uint64_t retries_ = 0;
};

}  // namespace lathe::cli
