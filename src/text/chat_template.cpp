#include "text/chat_template.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.h"
#include "base/json_members.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "formats/checkpoint.h"
#include "formats/model_folder.h"
#include "text/built_in_templates.h"
#include "text/excerpt.h"
#include "text/jinja/strings.h"
#include "text/jinja/template.h"
#include "text/jinja/unicode.h"
#include "text/template_files.h"

namespace lathe {
namespace {

// Templates build markers from these, as in '<|' + role + '|>', so they count as their own text.
constexpr std::array<std::string_view, 9> kStandardRoles = {"system",    "developer",   "user",
                                                            "assistant", "tool",        "function",
                                                            "ipython",   "observation", "model"};

constexpr std::array<std::string_view, 9> kReservedVariables = {
    "messages",  "add_generation_prompt",
    "bos_token", "eos_token",
    "unk_token", "sep_token",
    "pad_token", "cls_token",
    "mask_token"};

// transformers puts this after the text to continue, and cuts the output where it reappears.
constexpr std::string_view kContinueTag = "CONTINUE_FINAL_MESSAGE_TAG ";

jinja::Template compile_template(const TemplateSource& source) {
  try {
    return jinja::Template(source.text);
  } catch (const Error& error) {
    fail("{}: cannot read the chat template: {}", source.origin, error.what());
  }
}

void require_use_of_messages(const TemplateSource& source) {
  if (contains(source.text, "messages")) return;
  fail(
      "{}: the chat template {} never uses `messages`, so the model would not see the "
      "conversation; give a Jinja template that does with --chat-template-file",
      source.origin, excerpt(source.text));
}

// As transformers does, drops null fields and offers reasoning under both names that templates use.
jinja::Dict template_message(const Json& json) {
  const jinja::Value fields = jinja::from_request(json);
  const jinja::Value* reasoning = nullptr;
  for (const char* name : {"reasoning", "thinking", "reasoning_content"}) {
    const jinja::Value* field = fields.as_dict().find_name(name);
    if (field != nullptr && !field->is_none()) reasoning = field;
  }
  jinja::Dict message;
  if (reasoning != nullptr) message.set("thinking", *reasoning);
  for (const auto& [key, value] : fields.as_dict().entries()) {
    if (!value.is_none()) message.set(key, value);
  }
  if (reasoning != nullptr) message.set("reasoning_content", *reasoning);
  const jinja::Value* role = message.find_name("role");
  if (role != nullptr && role->text() != nullptr &&
      is_among(role->text()->view(), kStandardRoles)) {
    message.set("role", jinja::Text(role->text()->view()));
  }
  return message;
}

// The string that a reply would continue: the content, or its last part with text.
Json& text_to_continue(Json& message) {
  Json* text = &message["content"];
  if (text->is_array()) {
    const auto part = std::find_if(text->rbegin(), text->rend(), [](const Json& candidate) {
      return candidate.contains("text");
    });
    if (part != text->rend()) text = &(*part)["text"];
  }
  if (!text->is_string()) fail("the last message has no text to continue");
  return *text;
}

void cut_at_tag(MarkedText& prompt, std::string_view continued) {
  continued.remove_prefix(jinja::leading_space(continued));
  continued.remove_suffix(jinja::trailing_space(continued));
  const std::string_view text = prompt.text;
  size_t end = text.rfind(kContinueTag.substr(0, kContinueTag.size() - 1));
  if (end == std::string_view::npos || jinja::find_bytes(text, continued) == std::string::npos) {
    fail("the last message cannot be continued, because the chat template alters or drops it");
  }
  // A template that trimmed the tag's space would have trimmed the message's.
  if (!text.substr(end).starts_with(kContinueTag))
    end -= jinja::trailing_space(text.substr(0, end));
  prompt.text.resize(end);
  std::erase_if(prompt.from_request, [&](const auto& span) { return span.begin >= end; });
  for (MarkedText::Span& span : prompt.from_request) span.end = std::min(span.end, end);
}

// In proportion to the input, so that a runaway template is stopped early in a short conversation.
jinja::Limits limits_for(const Json& messages, const Json& variables) {
  constexpr size_t kLeastSteps = 2'000'000;
  constexpr size_t kLeastMemory = size_t{32} << 20;
  constexpr size_t kForEachByte = 128;  // enough to make a value of each character
  const size_t allowance = kForEachByte * (json_size(messages) + json_size(variables));
  jinja::Limits limits;
  limits.steps = std::min(limits.steps, kLeastSteps + allowance);
  limits.memory_bytes = std::min(limits.memory_bytes, kLeastMemory + allowance);
  // Several real templates search the whole conversation for each of its messages.
  constexpr size_t kStepsPerPair = 16;
  const size_t counted = std::min<size_t>(messages.size(), 4000);
  limits.steps += kStepsPerPair * counted * counted;
  return limits;
}

void check_template_inputs(const Json& messages, const Json& variables,
                           const ChatTemplate::SpecialTokens& tokens) {
  const auto is_object = [](const Json& message) { return message.is_object(); };
  if (!messages.is_array() || messages.empty() || !std::ranges::all_of(messages, is_object)) {
    fail("messages must be a list of one or more objects");
  }
  if (variables.is_null()) return;
  if (!variables.is_object()) fail("the chat template's variables must be an object");
  for (const auto& [name, value] : variables.get_ref<const Json::object_t&>()) {
    if (is_among(name, kReservedVariables) || tokens.contains(name) ||
        jinja::global_functions().contains(name)) {
      fail("the chat template's variable '{}' cannot be set by a request", name);
    }
  }
}

}  // namespace

struct ChatTemplate::Parts {
  std::string source;
  std::optional<jinja::Template> plain;
  std::optional<jinja::Template> tool_use;
  SpecialTokens tokens;

  const jinja::Template& choose(const Json& variables) const {
    if (tool_use && !member_of(variables, "tools").is_null()) return *tool_use;
    if (!plain) fail("the model's only usable chat template is for tools, and none were given");
    return *plain;
  }

  jinja::Dict variables_for(const Json& messages, const Json& last, const Json& variables,
                            Ending ending) const {
    jinja::Dict result;
    result.set("tools", nullptr);
    result.set("documents", nullptr);
    // As in llama-server. Without the first, Llama 3.1 is told that today is in July 2024.
    const std::tm today = fmt::localtime(std::time(nullptr));
    result.set("date_string", jinja::Text(fmt::format("{:%d %b %Y}", today)));
    result.set("datetime", jinja::Text(fmt::format("{:%b %d %Y}", today)));
    if (variables.is_object()) {
      const jinja::Value given = jinja::from_request(variables);
      for (const auto& [name, value] : given.as_dict().entries()) result.set(name, value);
    }
    for (const auto& [name, text] : tokens) {
      result.set(jinja::Text(name), jinja::Text(utf8::repair(text)));
    }
    jinja::List list;
    for (size_t i = 0; i + 1 < messages.size(); ++i) list.push_back(template_message(messages[i]));
    list.push_back(template_message(last));
    result.set("messages", std::move(list));
    result.set("add_generation_prompt", ending == Ending::kNewReply);
    return result;
  }

  MarkedText render(const Json& messages, const Json& last, const Json& variables,
                    Ending ending) const {
    const jinja::Template& chosen = choose(variables);
    try {
      return chosen.render([&] { return variables_for(messages, last, variables, ending); },
                           limits_for(messages, variables));
    } catch (const jinja::Refusal& refusal) {
      fail("the chat template refuses these messages: {}", refusal.what());
    } catch (const Error& error) {
      fail("the chat template cannot render these messages: {}", error.what());
    }
  }
};

ChatTemplate::ChatTemplate(Parts parts) : parts_(std::make_shared<const Parts>(std::move(parts))) {}

std::optional<ChatTemplate> ChatTemplate::load(const Checkpoint& checkpoint,
                                               const Tokenizer& tokenizer) {
  auto sources = find_chat_templates(checkpoint);
  if (sources.empty()) {
    const std::optional<std::string> implied = implied_template(checkpoint, tokenizer);
    if (!implied) return std::nullopt;
    sources["default"] = {*implied, checkpoint.path().string()};
  }
  Parts parts;
  for (const auto& [name, slot] :
       {std::pair{"tool_use", &parts.tool_use}, {"default", &parts.plain}}) {
    const auto found = sources.find(name);
    if (found == sources.end()) continue;
    TemplateSource& source = found->second;
    source.text = template_of_name(source.text, tokenizer).value_or(source.text);
    *slot = compile_template(source);
    require_use_of_messages(source);
    parts.source = source.text;
  }
  if (!parts.plain && !parts.tool_use) {
    fail("{}: no chat template is named default or tool_use", sources.begin()->second.origin);
  }
  parts.tokens = special_tokens(checkpoint, tokenizer);
  return ChatTemplate(std::move(parts));
}

ChatTemplate ChatTemplate::from_source(std::string source, std::string_view origin,
                                       SpecialTokens tokens) {
  jinja::Template compiled = compile_template({source, std::string(origin)});
  return ChatTemplate({std::move(source), std::move(compiled), std::nullopt, std::move(tokens)});
}

ChatTemplate ChatTemplate::from_file(const std::filesystem::path& path, SpecialTokens tokens) {
  std::string source = read_text_file(path);
  if (source.find_first_not_of(" \t\n") == std::string::npos) {
    fail("{} is empty; give a file with a Jinja chat template", path.string());
  }
  if (has_extension(path, ".json")) {
    fail("{} is JSON; save the text of its chat_template as a Jinja file, and give that",
         path.string());
  }
  ChatTemplate compiled = from_source(source, path.string(), std::move(tokens));
  require_use_of_messages({std::move(source), path.string()});
  return compiled;
}

const std::string& ChatTemplate::source() const { return parts_->source; }

MarkedText ChatTemplate::render(const Json& messages, const Json& variables, Ending ending) const {
  check_template_inputs(messages, variables, parts_->tokens);
  if (ending != Ending::kContinueLast) {
    return parts_->render(messages, messages.back(), variables, ending);
  }
  Json last = messages.back();
  Json& text = text_to_continue(last);
  const std::string continued = utf8::repair(text.get_ref<const std::string&>());
  text = continued + std::string(kContinueTag);
  MarkedText prompt = parts_->render(messages, last, variables, ending);
  cut_at_tag(prompt, continued);
  return prompt;
}

}  // namespace lathe
