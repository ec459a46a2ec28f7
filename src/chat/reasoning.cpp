#include "chat/reasoning.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/strings.h"
#include "chat/probe.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace lathe::chat {
namespace {

using Reasoning = reply::Syntax::Reasoning;

// Whether the template's own `tag` comes last before `end`, but for white space.
bool ends_with_tag(const MarkedText& prompt, size_t end, std::string_view tag) {
  const std::string_view text = without_trailing(std::string_view(prompt.text).substr(0, end));
  const auto overlaps = [&](const MarkedText::Span& span) {
    return span.begin < text.size() && span.end > text.size() - tag.size();
  };
  return text.ends_with(tag) &&
         std::none_of(prompt.from_request.begin(), prompt.from_request.end(), overlaps);
}

constexpr std::array<std::string_view, 6> kEfforts = {"minimal", "low",   "medium",
                                                      "high",    "xhigh", "max"};
constexpr size_t kUsualEffort = 2;

bool mentions(std::string_view prompt, std::string_view word) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  return std::search(prompt.begin(), prompt.end(), word.begin(), word.end(), same) != prompt.end();
}

// A template knows an effort that changes the prompt, and also the one that it falls back on: that
// which the prompt then names, or else the usual one.
std::array<bool, kEfforts.size()> known_efforts(const TemplateProbe& probe) {
  const std::string fallback = probe.render_effort("unheard-of");
  std::array<bool, kEfforts.size()> known{};
  std::string other;
  for (size_t i = 0; i < kEfforts.size(); ++i) {
    const std::string prompt = probe.render_effort(kEfforts[i]);
    known[i] = !prompt.empty() && prompt != fallback;
    if (known[i]) other = prompt;
  }
  if (fallback.empty() || other.empty()) return known;
  size_t fallen_on = kUsualEffort;
  for (size_t i = 0; i < kEfforts.size(); ++i) {
    if (mentions(fallback, kEfforts[i]) && !mentions(other, kEfforts[i])) fallen_on = i;
  }
  known[fallen_on] = true;
  return known;
}

size_t rank_of_effort(std::string_view effort) {
  return std::find(kEfforts.begin(), kEfforts.end(), effort) - kEfforts.begin();
}

// Of two that are as near, the one further from the usual is what was meant.
std::string_view nearest_effort(size_t asked, const std::array<bool, kEfforts.size()>& known) {
  for (size_t distance = 0; distance < kEfforts.size(); ++distance) {
    const size_t outward = asked > kUsualEffort ? asked + distance : asked - distance;
    for (const size_t near : {outward, 2 * asked - outward}) {
      if (near < kEfforts.size() && known[near]) return kEfforts[near];  // below 0 wraps
    }
  }
  return kEfforts[asked];
}

// For a template that would pass any word on to its model.
void fit_listed_effort(Chat& chat, const reply::Framing& framing) {
  const Json given =
      chat.variables.value("reasoning_effort", chat.reasoning == false ? Json("none") : Json());
  if (!given.is_string()) return;
  std::string_view effort = given.get_ref<const std::string&>();
  const size_t asked = effort == "none" ? 0 : rank_of_effort(effort);
  if (asked < kEfforts.size() && !is_in_list(effort, framing.efforts)) {
    std::array<bool, kEfforts.size()> known{};
    for (size_t i = 0; i < known.size(); ++i) known[i] = is_in_list(kEfforts[i], framing.efforts);
    effort = nearest_effort(asked, known);
  }
  chat.variables[std::string(framing.effort_variable)] = effort;
}

void fit_effort(Json& variables, const ChatTemplate& chat_template) {
  const Json given = variables.value("reasoning_effort", Json());
  if (!given.is_string() || !contains(chat_template.source(), "reasoning_effort")) return;
  const auto& effort = given.get_ref<const std::string&>();
  const TemplateProbe probe(chat_template, false);
  if (effort == "none" && probe.render_effort(effort).empty() &&
      !probe.render_effort("high").empty()) {
    variables.erase("reasoning_effort");
  }
  const size_t asked = rank_of_effort(effort);
  if (asked == kEfforts.size()) return;
  variables["reasoning_effort"] = nearest_effort(asked, known_efforts(probe));
}

// Some templates call their switch just `thinking`.
bool has_plain_switch(const ChatTemplate& chat_template) {
  return contains(chat_template.source(), " thinking is defined");
}

// llama.cpp always sets the switch, so its copies of some templates have no default for it.
bool expects_switch(const ChatTemplate& chat_template) {
  constexpr std::string_view kTest = "if not enable_thinking";
  const std::string& source = chat_template.source();
  return contains(source, kTest) && !contains(replaced(source, kTest, ""), "enable_thinking") &&
         !contains(source, "enable_thinking is") && !contains(source, "enable_thinking |") &&
         !contains(source, "enable_thinking|");
}

Reasoning begin_between_tags(const Chat& chat, const ChatModel& model, MarkedText& prompt,
                             const reply::Syntax& syntax) {
  const reply::Framing& framing = *syntax.framing;
  const std::string_view open = framing.reasoning_open;
  const std::string_view close = framing.reasoning_close;
  const bool wanted = chat.reasoning.value_or(true);
  if (ends_with_tag(prompt, prompt.text.size(), close)) return Reasoning::kAbsent;
  if (ends_with_tag(prompt, prompt.text.size(), open)) {
    if (wanted) return Reasoning::kOpened;
    const bool is_padded = prompt.text.ends_with('\n') && !framing.padding.empty();
    prompt.append(is_padded ? fmt::format("\n{}{}", close, framing.padding) : std::string(close),
                  false);
    return Reasoning::kAbsent;
  }
  const auto reasons = [&] { return template_reasons(model.chat_template); };
  const bool has_switch = contains(model.chat_template.source(), "enable_thinking") ||
                          has_plain_switch(model.chat_template);
  if (!wanted && chat.add_generation_prompt && !has_switch && reasons()) {
    prompt.append(fmt::format("{0}{2}{1}{2}", open, close, framing.padding), false);
    return Reasoning::kAbsent;
  }
  // Any model's tags are understood, but a grammar offers them only to a model that knows them.
  if (syntax.format == nullptr && !syntax.json_answer) return Reasoning::kOptional;
  const bool has_token = model.tokenizer.single_token(open).has_value();
  return has_token || reasons() ? Reasoning::kOptional : Reasoning::kAbsent;
}

void begin_blocks(const Chat& chat, MarkedText& prompt, reply::Syntax& syntax) {
  const reply::Framing& framing = *syntax.framing;
  const std::string_view start = framing.blocks->start;
  const bool has_start = ends_with_tag(prompt, prompt.text.size(), start);
  if (chat.reasoning.value_or(true) || !chat.add_generation_prompt) {
    syntax.reasoning = Reasoning::kOptional;
    syntax.entry = has_start ? reply::Syntax::Entry::kInHeader : reply::Syntax::Entry::kBeforeBlock;
    return;
  }
  if (!has_start) prompt.append(start, false);
  if (syntax.calls == reply::Syntax::Calls::kForbidden) {
    prompt.append(framing.blocks->answer_headers.front(), false);
    syntax.entry = reply::Syntax::Entry::kInAnswer;
    return;
  }
  // The model must still be able to choose between an answer and a call.
  prompt.append(fmt::format("{}{}{}", framing.reasoning_open, framing.reasoning_close, start),
                false);
}

}  // namespace

void set_reasoning_variables(Chat& chat, const ChatTemplate& chat_template) {
  Json& variables = chat.variables;
  if (chat.reasoning_budget == size_t{0}) chat.reasoning = false;
  if (!chat.reasoning && chat.reasoning_effort == "none") chat.reasoning = false;
  if (const Json given = variables.value("enable_thinking", Json()); given.is_boolean()) {
    chat.reasoning = chat.reasoning.value_or(given.get<bool>());
  }
  if (chat.reasoning || expects_switch(chat_template)) {
    variables["enable_thinking"] = chat.reasoning.value_or(true);
  }
  if (chat.reasoning && has_plain_switch(chat_template) && !variables.contains("thinking")) {
    variables["thinking"] = *chat.reasoning;
  }
  if (!chat.reasoning_effort.empty()) variables["reasoning_effort"] = chat.reasoning_effort;
  const reply::Framing& framing = reply::framing_of_template(chat_template.source());
  if (framing.efforts.empty()) return fit_effort(variables, chat_template);
  fit_listed_effort(chat, framing);
}

void begin_reply(const Chat& chat, const ChatModel& model, MarkedText& prompt,
                 reply::Syntax& syntax) {
  if (syntax.framing->blocks != nullptr) return begin_blocks(chat, prompt, syntax);
  syntax.reasoning = begin_between_tags(chat, model, prompt, syntax);
}

void continue_reply(const MarkedText& prompt, std::string_view prefix, reply::Syntax& syntax) {
  const reply::Framing& framing = *syntax.framing;
  if (framing.blocks != nullptr) {
    syntax.entry = reply::Syntax::Entry::kInAnswer;
    return;
  }
  const std::string_view open = framing.reasoning_open;
  const bool opened = without_leading(prefix).starts_with(open) ||
                      (!prompt.from_request.empty() &&
                       ends_with_tag(prompt, prompt.from_request.back().begin, open));
  if (opened && !contains(prefix, framing.reasoning_close))
    syntax.reasoning = Reasoning::kContinued;
}

std::optional<ReasoningTags> reasoning_tags(const reply::Syntax& syntax) {
  const reply::Framing& framing = *syntax.framing;
  if (framing.blocks != nullptr) {
    if (syntax.entry == reply::Syntax::Entry::kInAnswer) return std::nullopt;
    return ReasoningTags{"", std::string(framing.blocks->answer_headers.front())};
  }
  if (syntax.reasoning == Reasoning::kAbsent) return std::nullopt;
  return ReasoningTags{
      std::string(syntax.reasoning == Reasoning::kOptional ? framing.reasoning_open : ""),
      std::string(framing.reasoning_close)};
}

}  // namespace lathe::chat
