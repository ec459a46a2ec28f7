#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chat/chat.h"
#include "server/fields.h"

namespace lathe::server {

// Gathers the parts of one message, and adds its images to the chat. A part that cannot be used is
// rejected. In a tool's result it becomes a note for the model instead: agents resend their
// history, so a refusal would repeat for ever.
class Content {
 public:
  Content(Chat& chat, std::string role) : chat_(chat), role_(std::move(role)) {}

  // Texts that follow each other are joined by a line break.
  void add_text(std::string_view text);
  void add_image_url(const Field& url);
  // Base64, bare or in a data URI.
  void add_image_data(const Field& data);
  // Stands for the definition of the tool that has this name.
  void add_tool_reference(const Field& name);
  // A part of a `type` that the API's reader does not take.
  void add_unsupported(const Field& part, std::string_view type);

  bool empty() const { return parts_.empty() && !text_; }
  // A message with the role and the parts so far, whose content is a string if all are texts.
  Json take_message();

 private:
  void close_text();
  void add_unusable(const Field& part, std::string_view reason);

  Chat& chat_;
  std::string role_;
  Json::array_t parts_;              // up to the last that is no text
  std::optional<std::string> text_;  // after it
};

}  // namespace lathe::server
