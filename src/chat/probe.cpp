#include "chat/probe.h"

#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "chat/history.h"
#include "text/reply/framing.h"
#include "text/reply/json_calls.h"

namespace lathe::chat {
namespace {

constexpr std::string_view kFirst = "first-words";
constexpr std::string_view kSecond = "second-words";
constexpr std::string_view kThird = "third-words";

bool shows_in_order(std::string_view prompt, std::initializer_list<std::string_view> texts) {
  size_t at = 0;
  for (const std::string_view text : texts) at = prompt.find(text, at);
  return at != std::string_view::npos;
}

bool has_reasoning_tag(std::string_view text) {
  return contains(text, reply::kThinkFraming.reasoning_open) ||
         contains(text, reply::kThinkFraming.reasoning_close);
}

Json probe_tools() {
  return parse_json(R"([{"type": "function", "function": {"name": "probe", "description": "Use",
      "parameters": {"type": "object", "required": ["key"],
                     "properties": {"key": {"type": "string", "description": "Any"}}}}},
    {"type": "function", "function": {"name": "never_called", "description": "Idle",
      "parameters": {"type": "object", "required": [], "properties": {}}}}])",
                    "the probe");
}

}  // namespace

Json text_part(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

TemplateProbe::TemplateProbe(const ChatTemplate& chat_template, bool with_tools)
    : template_(chat_template) {
  if (with_tools) variables_["tools"] = probe_tools();
  const auto shows_content = [this] {
    return shows_in_order(render(Json::array({message("user", kFirst)})), {kFirst});
  };
  if (shows_content()) return;
  needs_parts_ = true;
  needs_parts_ = shows_content();
}

Json TemplateProbe::message(std::string_view role, std::string_view text) const {
  return {{"role", role}, {"content", needs_parts_ ? Json::array({text_part(text)}) : Json(text)}};
}

std::string TemplateProbe::render(const Json& messages, ChatTemplate::Ending ending) const {
  try {
    return template_.render(messages, variables_, ending).text;
  } catch (const Error&) {
    return {};
  }
}

bool TemplateProbe::lacks_system() const {
  const auto loses_it = [this](Json turns) {
    if (!shows_in_order(render(turns), {kSecond})) return false;
    turns.insert(turns.begin(), message("system", kThird));
    return !shows_in_order(render(turns), {kThird});
  };
  return loses_it(Json::array({message("user", kSecond)})) ||
         (variables_.contains("tools") && loses_it(calling_turns({kFirst})));
}

bool TemplateProbe::keeps_late_system_in_place() const {
  const Json messages = Json::array({message("user", "Hello"), message("assistant", kFirst),
                                     message("system", kSecond), message("user", kThird)});
  return shows_in_order(render(messages), {kFirst, kSecond, kThird});
}

bool TemplateProbe::refuses_repeated_roles() const {
  const Json question = message("user", kFirst);
  const Json reply = message("assistant", kSecond);
  return render(Json::array({question, question, reply, reply, question})).empty();
}

bool TemplateProbe::refuses_opening_reply() const {
  return render(Json::array({message("assistant", kFirst), message("user", kSecond)})).empty();
}

std::string TemplateProbe::image_text() const {
  Json question = message("user", "");
  question["content"] =
      Json::array({text_part(kFirst), Json::object({{"type", "image"}}), text_part(kSecond)});
  const std::string prompt = render(Json::array({question}));
  if (!shows_in_order(prompt, {kFirst, kSecond})) return {};
  const size_t begin = prompt.find(kFirst) + kFirst.size();
  return prompt.substr(begin, prompt.find(kSecond, begin) - begin);
}

Json TemplateProbe::calling_turns(std::initializer_list<std::string_view> arguments) const {
  Json turns = Json::array({message("user", "Hello"), message("assistant", "")});
  for (const std::string_view argument : arguments) {
    // Mistral's templates insist on nine characters.
    const std::string id = fmt::format("probe{:04}", turns.size() - 1);
    Json call = {{"id", id}, {"type", "function"}};
    call["function"]["name"] = "probe";
    call["function"]["arguments"]["key"] = argument;
    turns[1]["tool_calls"].push_back(std::move(call));
    turns.push_back(message("tool", kSecond));
    turns.back()["tool_call_id"] = id;
  }
  return turns;
}

std::string TemplateProbe::render_calls(Json turns) const {
  std::string prompt = render(turns);
  if (!prompt.empty()) return prompt;
  write_arguments_as_text(turns);
  return render(turns);
}

std::string TemplateProbe::render_call() const { return render_calls(calling_turns({kFirst})); }

bool TemplateProbe::shows_calls() const { return shows_in_order(render_call(), {kFirst}); }

bool TemplateProbe::needs_text_arguments() const {
  return render(calling_turns({kFirst})).empty() && shows_calls();
}

bool TemplateProbe::drops_later_calls() const {
  const std::string prompt = render_calls(calling_turns({kFirst, kThird}));
  return contains(prompt, kFirst) && !contains(prompt, kThird);
}

bool TemplateProbe::shows_only_reasoning_before_calls() const {
  constexpr std::string_view kThought = "some-thought";
  Json turns = calling_turns({kFirst});
  turns[1]["reasoning_content"] = kThought;
  if (!shows_in_order(render_calls(turns), {kThought, kFirst})) return false;
  turns[1]["content"] = message("assistant", kThird)["content"];
  return !shows_in_order(render_calls(turns), {kThird, kSecond});
}

bool TemplateProbe::drops_calls_beside_text() const {
  Json turns = calling_turns({kFirst});
  turns[1]["content"] = message("assistant", kThird)["content"];
  return shows_calls() && !contains(render_calls(turns), kFirst);
}

bool TemplateProbe::refuses_user_after_result() const {
  Json turns = calling_turns({kFirst});
  turns.push_back(message("user", kThird));
  return shows_calls() && render_calls(turns).empty();
}

bool TemplateProbe::refuses_empty_reply() const {
  const Json question = message("user", kFirst);
  return render(Json::array({question, message("assistant", ""), question})).empty();
}

bool TemplateProbe::takes_reasoning_as_part() const {
  const std::string_view open = reply::framing_of_template(template_.source()).reasoning_open;
  Json turns =
      Json::array({message("user", kFirst), message("assistant", kThird), message("user", kFirst)});
  turns[1]["reasoning_content"] = kSecond;
  if (contains(render(turns), kSecond)) return false;
  write_reasoning_as_parts(turns);
  return contains(render(turns), fmt::format("{}{}", open, kSecond));
}

bool TemplateProbe::describes_tools() const {
  return contains(render(Json::array({message("user", kFirst)})), "never_called");
}

bool TemplateProbe::renders_a_question() const {
  return !render(Json::array({message("user", kFirst)})).empty();
}

bool TemplateProbe::refuses_tool(const Json& tool) const {
  TemplateProbe offering = *this;
  offering.variables_["tools"] = Json::array({tool});
  return !offering.renders_a_question() && renders_a_question();
}

std::optional<DefinitionFrame> TemplateProbe::frame_of_found_tools() const {
  const std::string plain = render_call();
  const size_t result_at = plain.find(kSecond);
  if (result_at == std::string::npos) return std::nullopt;
  Json turns = calling_turns({kFirst});
  Json& references = turns[2]["content"] = Json::array();
  std::vector<std::string> definitions;
  for (const Json& tool : probe_tools()) {
    references.push_back({{"type", "tool_reference"}, {"name", tool["function"]["name"]}});
    definitions.push_back(reply::dump_spaced_json(tool["function"]));
  }

  const std::string prompt = render_calls(turns);
  const std::string after = plain.substr(result_at + kSecond.size());
  if (!prompt.starts_with(plain.substr(0, result_at))) return std::nullopt;
  std::string_view result = std::string_view(prompt).substr(result_at);
  if (!result.ends_with(after)) return std::nullopt;
  result.remove_suffix(after.size());
  std::vector<std::string> leads;
  for (const std::string& definition : definitions) {
    const size_t at = result.find(definition);
    if (at == std::string_view::npos) return std::nullopt;
    leads.emplace_back(result.substr(0, at));
    result.remove_prefix(at + definition.size());
  }
  return DefinitionFrame{leads.front(), leads.back(), std::string(result)};
}

const reply::CallFormat* TemplateProbe::format_in(std::string_view prompt) const {
  if (!shows_in_order(prompt, {kFirst, kSecond})) return nullptr;
  const reply::CallFormat* format = reply::recognize_call_format(prompt);
  if (format == nullptr || format->framing == nullptr) return format;
  return format->framing == &reply::framing_of_template(template_.source()) ? format : nullptr;
}

const reply::CallFormat* TemplateProbe::format_of_shown_calls() const {
  return format_in(render_call());
}

const reply::CallFormat* TemplateProbe::call_format() const {
  const std::string prompt = render_call();
  return contains(prompt, "never_called") ? format_in(prompt) : nullptr;
}

bool TemplateProbe::reasons() const {
  if (&reply::framing_of_template(template_.source()) != &reply::kThinkFraming) return true;
  if (!has_reasoning_tag(template_.source())) return false;
  if (contains(template_.source(), "enable_thinking")) return true;
  Json messages = Json::array({message("user", kFirst), message("assistant", kSecond)});
  const bool in_last_reply = has_reasoning_tag(render(messages, ChatTemplate::Ending::kClosed));
  messages.push_back(message("user", kThird));
  // A template that has no switch, and writes the tags only into a finished last reply, is a
  // reasoning model's that was handed down to one which does not reason.
  return !in_last_reply || has_reasoning_tag(render(messages));
}

std::string TemplateProbe::render_effort(std::string_view effort) const {
  TemplateProbe asking = *this;
  asking.variables_["enable_thinking"] = true;
  asking.variables_["reasoning_effort"] = effort;
  return asking.render(Json::array({message("user", kFirst)}));
}

}  // namespace lathe::chat
