#include "cli/saved_chat.h"

#include "base/atomic_file.h"
#include "base/base64.h"
#include "base/json_members.h"
#include "base/mapped_file.h"
#include "base/strings.h"
#include "base/units.h"

namespace lathe::cli {
namespace {

constexpr std::string_view kChatFormat = "lathe-chat";
constexpr int kChatVersion = 1;
constexpr size_t kLargestSavedChat = 512'000'000;

void require_loadable_size(size_t bytes, const std::filesystem::path& path) {
  if (bytes <= kLargestSavedChat) return;
  fail("{} is over the limit of {} for a chat", path.string(), format_bytes(kLargestSavedChat));
}

Json message_json(const char* role, const Message& message) {
  Json json = {{"role", role}, {"content", message.text}};
  for (const std::string& image : message.images) json["images"].push_back(encode_base64(image));
  return json;
}

Message read_saved_message(const Json& json, std::string_view role) {
  if (text_in(json, "role") != role) fail("must have the role \"{}\"", role);
  if (!member_of(json, "content").is_string()) fail("must have a string as its content");
  Message message{text_in(json, "content"), {}};
  for (const Json& image : member_of(json, "images")) {
    const auto bytes = image.is_string() ? decode_base64(image.get<std::string>()) : std::nullopt;
    if (!bytes || role != "user") fail("has images that are not the user's, or not base64");
    message.images.push_back(*bytes);
  }
  return message;
}

}  // namespace

void save_chat(const Conversation& conversation, const std::filesystem::path& path) {
  Json messages = Json::array();
  if (conversation.system) messages.push_back(message_json("system", {*conversation.system, {}}));
  for (const Exchange& exchange : conversation.exchanges) {
    messages.push_back(message_json("user", exchange.message));
    messages.push_back(message_json("assistant", {exchange.reply, {}}));
  }
  const Json saved = {{"format", kChatFormat}, {"version", kChatVersion}, {"messages", messages}};
  const std::string text = dump_json(saved, 2) + "\n";
  require_loadable_size(text.size(), path);
  AtomicFile file(path, 0600);
  file.write(text);
  file.commit();
}

Conversation load_chat(const std::filesystem::path& path) {
  require_loadable_size(MappedFile(path).size(), path);
  const Json saved = read_json_file(path);
  const Json& messages = member_of(saved, "messages");
  if (text_in(saved, "format") != kChatFormat || !messages.is_array()) {
    fail("{} is not a chat that /save wrote", path.string());
  }
  if (member_of(saved, "version") != kChatVersion) {
    fail("{} is not of version {}; open it with a newer lathe", path.string(), kChatVersion);
  }
  Conversation conversation;
  size_t next = 0;
  const auto take = [&](std::string_view role) {
    if (next++ == messages.size()) fail("is missing, since the last has no reply");
    return read_saved_message(messages[next - 1], role);
  };
  try {
    if (!messages.empty() && text_in(messages[0], "role") == "system") {
      conversation.system = take("system").text;
    }
    while (next < messages.size()) {
      Message message = take("user");
      conversation.exchanges.push_back({std::move(message), take("assistant").text});
    }
  } catch (const Error& error) {
    fail("{}: message {} {}", path.string(), next, error.what());
  }
  return conversation;
}

}  // namespace lathe::cli
