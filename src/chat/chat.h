#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "chat/chat_engine.h"
#include "text/reply/reply_parser.h"

namespace lathe {

constexpr size_t kMaxChatImages = 64;
constexpr size_t kMaxChatTools = 1024;

struct ToolChoice {
  enum class Kind { kAuto, kNone, kRequired, kNamed };

  Kind kind = Kind::kAuto;
  std::string name;
};

// A conversation as every API and the terminal describe it.
struct Chat {
  // Each has a `role` (system, user, assistant or tool) and a `content`, which is a string or a
  // list of {"type": "text", "text": ...} and {"type": "image", "index": N}, with N into `images`.
  // A tool's result may also have {"type": "tool_reference", "name": ...}.
  // `reasoning_content`, `name`, `tool_call_id` and `tool_calls` are as OpenAI's; a call's
  // `arguments` may be an object or any string. A last assistant message without calls is a prefix
  // to continue.
  Json messages = Json::array();
  std::vector<std::string> images;  // whole files, of any supported format
  // If false, the prompt opens no reply, and a last assistant message is a finished turn.
  bool add_generation_prompt = true;

  // As OpenAI's: {"type": "function", "function": {...}}. One with "defer_loading" beside those is
  // unknown to the model until a result refers to it.
  Json tools = Json::array();
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;
  std::optional<Json> response_schema;  // the answer must be JSON that is valid under it

  std::optional<bool> reasoning;           // absent: as the template has it
  std::string reasoning_effort;            // for the template; may be empty
  std::optional<size_t> reasoning_budget;  // in tokens
  bool separates_reasoning = true;         // otherwise it stays in the answer, with its tags
  // Whether too many image tokens, or text past the cap, throw `ContextOverflow` at once.
  bool must_fit = false;

  Json variables = Json::object();  // further ones for the template
};

struct PreparedChat {
  Request request;
  std::string prompt_text;
  ReplyParser parser;  // copy it for each reply
};

// Gives `request` its prompt, images and grammar. Throws `RequestError`, naming the field.
PreparedChat prepare_chat(const ChatEngine& engine, Chat chat, Request request);

// Whether the template is that of a model which reasons between tags, at least when asked to.
bool template_reasons(const ChatTemplate& chat_template);

// The parts of an engine that preparing a chat needs.
struct ChatModel {
  const ChatTemplate& chat_template;
  const Tokenizer& tokenizer;
  const vision::Vision* vision = nullptr;
  chat::DecodedImages* decoded_images = nullptr;
  size_t context_size = 0;        // for `Chat::must_fit`
  std::string owner = {};         // of the decoded images; see `Request`
  bool needs_boundaries = false;  // see `Request`
};

PreparedChat prepare_chat(const ChatModel& model, Chat chat, Request request);

}  // namespace lathe
