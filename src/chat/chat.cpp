#include "chat/chat.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/json_members.h"
#include "base/log.h"
#include "chat/boundaries.h"
#include "chat/deferred_tools.h"
#include "chat/history.h"
#include "chat/images.h"
#include "chat/probe.h"
#include "chat/reasoning.h"
#include "chat/secrets.h"
#include "chat/tools.h"
#include "engine/plan/plan.h"
#include "engine/text_cap.h"
#include "text/chat_template.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer.h"

namespace lathe {
namespace chat {
namespace {

// A change to a conversation that a template has refused.
struct Rewrite {
  std::string_view outcome;
  void (*apply)(Json& messages);
  bool (TemplateProbe::*is_needed)() const = nullptr;  // null if only trying it can tell
};

constexpr Rewrite kJoinRoles{"neighbouring messages of one role joined", join_repeated_roles,
                             &TemplateProbe::refuses_repeated_roles};
constexpr auto kRewrites = std::to_array<Rewrite>(
    {{"empty replies dropped", drop_empty_replies, &TemplateProbe::refuses_empty_reply},
     kJoinRoles,
     {"the user's words joined to a result", join_user_to_result,
      &TemplateProbe::refuses_user_after_result},
     {"an empty user message first", open_with_user, &TemplateProbe::refuses_opening_reply},
     {"arguments as text", write_arguments_as_text, &TemplateProbe::needs_text_arguments},
     {"malformed arguments wrapped", wrap_malformed_arguments},
     {"a turn for each call", give_each_call_a_turn},
     {"calls and results as text", write_tool_turns_generically},
     kJoinRoles});  // a call without a result leaves two replies in a row

class Preparation {
 public:
  Preparation(const ChatModel& model, Chat chat)
      : model_(model), chat_(std::move(chat)), images_(model, chat_.images) {}

  PreparedChat run(Request request) {
    if (chat_.variables.is_null()) chat_.variables = Json::object();
    syntax_.framing = &reply::framing_of_template(model_.chat_template.source());
    syntax_.vocabulary_markups = reply::markups_of_vocabulary(vocabulary_has());
    define_found_tools(chat_, model_.chat_template, secrets_);
    read_tools(chat_, syntax_);
    read_response_schema();
    read_messages();
    set_reasoning_variables(chat_, model_.chat_template);
    find_prefix();
    offer_tools();
    fit_calls();

    MarkedText prompt = render();
    const MarkedText rendered = model_.needs_boundaries ? prompt : MarkedText();
    request.images = images_.frame(prompt);
    if (prefix_) {
      continue_reply(prompt, *prefix_, syntax_);
    } else {
      begin_reply(chat_, model_, prompt, syntax_);
    }
    syntax_.reasoning_budget = chat_.reasoning_budget;
    syntax_.separates_reasoning = chat_.separates_reasoning;

    request.prompt = tokens_of(prompt);
    if (model_.needs_boundaries) request.boundaries = boundaries_of(rendered, request.prompt);
    request.starts_text = !prefix_;
    request.reasoning = reasoning_tags(syntax_);
    constrain(request);
    return {std::move(request), std::move(prompt.text), ReplyParser(syntax_)};
  }

 private:
  reply::HasMarker vocabulary_has() const {
    return
        [this](std::string_view name) { return model_.tokenizer.single_token(name).has_value(); };
  }

  void read_response_schema() {
    if (!chat_.response_schema) return;
    const Json& schema = *chat_.response_schema;
    try {
      syntax_.json_answer = Pattern::json(schema, schema, Pattern::Strictness::kStrict);
    } catch (const SchemaError& error) {
      refuse("response_format", error.what());
    }
  }

  void read_messages() {
    images_.check_amount(chat_.must_fit ? model_.context_size : SIZE_MAX);
    images_.flatten(chat_.messages);
    drop_billing_header(chat_.messages);
    parse_arguments(chat_.messages);
    if (!syntax_.hidden_markers().empty()) separate_inline_reasoning(chat_.messages);
  }

  void require_room(size_t bytes) const {
    if (chat_.must_fit) require_within_text_cap(bytes, model_.tokenizer, model_.context_size);
  }

  void find_prefix() {
    Json& messages = chat_.messages;
    if (chat_.add_generation_prompt && !messages.empty() &&
        messages.back().at("role") == "assistant" && !messages.back().contains("tool_calls")) {
      const auto& text = messages.back().at("content").get_ref<const std::string&>();
      if (text.empty()) {
        messages.erase(messages.size() - 1);
      } else {
        prefix_ = text;
      }
    }
    if (messages.empty()) throw RequestError("messages", "messages hold nothing to answer");
  }

  // What the template does itself for the chosen format.
  struct TemplateWork {
    bool describes_tools;
    bool shows_calls;
  };

  TemplateWork choose_format() {
    const TemplateProbe probe(model_.chat_template, true);
    syntax_.format = probe.call_format();
    if (syntax_.format != nullptr) return {true, true};
    // A template may be handed down to a model that has never seen its calls.
    syntax_.format = TemplateProbe(model_.chat_template, false).format_of_shown_calls();
    if (syntax_.format != nullptr && syntax_.format->instructions != nullptr &&
        reply::has_own_markers(syntax_.format->markup, vocabulary_has())) {
      return {false, true};
    }
    syntax_.format = &reply::implied_call_format(model_.chat_template.source(), vocabulary_has());
    return {syntax_.format != &reply::kGenericFormat && probe.describes_tools(), false};
  }

  // Lets the special tokens in what lathe writes for the format reach the model as such.
  reply::OwnText own_text() {
    const reply::Markup& markup = syntax_.format->markup;
    for (const auto list : {markup.own_markers, markup.other_markers, markup.stray_markers}) {
      for (const std::string_view marker : reply::markers_in(list)) {
        if (vocabulary_has()(marker)) secrets_.add(marker);
      }
    }
    return [this](std::string_view text) { return secrets_.hide(text); };
  }

  // Tells the model of tools that it may call, and of calls that the template would not show.
  void offer_tools() {
    Json& messages = chat_.messages;
    const bool hides_history = syntax_.calls == reply::Syntax::Calls::kForbidden &&
                               has_tool_turns(messages) &&
                               !TemplateProbe(model_.chat_template, false).shows_calls();
    if (chat_.tools.empty() && !hides_history) return;
    const TemplateWork work = choose_format();
    const reply::CallFormat& format = *syntax_.format;
    fit_tool_names(chat_, syntax_);
    if (syntax_.calls == reply::Syntax::Calls::kForbidden) {
      if (hides_history) {
        write_tool_turns_as_text(messages, work.shows_calls ? reply::kGenericFormat : format,
                                 own_text(), {});
      }
      return;
    }
    Json tools = listed_tools(chat_.tools);
    const reply::OwnText own = work.describes_tools && work.shows_calls ? nullptr : own_text();
    if (!work.shows_calls)
      limit_calls(write_tool_turns_as_text(messages, format, own, format.advice));
    if (!work.describes_tools) return add_instructions(messages, format.instructions(tools, own));
    if (format.takes_bare_functions) {
      for (Json& tool : tools) {
        tool = Json(tool["function"]);
        tool.erase("strict");
      }
    }
    chat_.variables["tools"] = std::move(tools);
  }

  void limit_calls(Progress progress) {
    if (progress == Progress::kNoResults) return;
    syntax_.most_calls = std::min(syntax_.most_calls, syntax_.format->advice.most_further_calls);
    if (progress == Progress::kLooping && syntax_.calls == reply::Syntax::Calls::kOptional)
      syntax_.calls = reply::Syntax::Calls::kForbidden;
  }

  void fit_calls() {
    Json& messages = chat_.messages;
    if (!has_tool_turns(messages)) return;
    const TemplateProbe probe(model_.chat_template, chat_.variables.contains("tools"));
    fit_calling_turns(messages, probe);
    const reply::CallFormat* format =
        syntax_.format != nullptr ? syntax_.format : probe.format_of_shown_calls();
    if (format == nullptr) return;
    if (format->needs_results_in_order) order_results(messages);
    if (format->call_id != nullptr) rename_calls(messages, format->call_id);
  }

  MarkedText render_once(Json messages, const TemplateProbe& probe, ChatTemplate::Ending ending) {
    messages = images_.shaped(std::move(messages), probe);
    const auto has_reasoning = [](const Json& each) { return each.contains("reasoning_content"); };
    if (std::ranges::any_of(messages, has_reasoning) && probe.takes_reasoning_as_part()) {
      write_reasoning_as_parts(messages);
    }
    return secrets_.reveal(model_.chat_template.render(messages, chat_.variables, ending));
  }

  MarkedText render() {
    using Ending = ChatTemplate::Ending;
    const TemplateProbe probe(model_.chat_template, chat_.variables.contains("tools"));
    place_system_messages(chat_.messages, probe);
    Ending ending = chat_.add_generation_prompt ? Ending::kNewReply : Ending::kClosed;
    if (prefix_) ending = Ending::kContinueLast;
    std::string first_refusal;
    size_t next_rewrite = 0;
    while (true) {
      try {
        return render_once(chat_.messages, probe, ending);
      } catch (const Error& error) {
        if (first_refusal.empty()) first_refusal = error.what();
      }
      const std::string_view change = repair(probe, next_rewrite);
      if (change.empty()) {
        require_room(json_size(chat_.messages));  // a huge chat exhausts a template's limits
        throw RequestError("messages", first_refusal);
      }
      // A template's refusal may quote the messages.
      log::debug("the chat template refuses these messages; trying again with {}", change);
    }
  }

  // Makes the mildest change that is left, for a template that refused, and says what it was.
  std::string_view repair(const TemplateProbe& probe, size_t& next) {
    Json& variables = chat_.variables;
    const auto probe_with_tools = [&] { return TemplateProbe(model_.chat_template, true); };
    if (!variables.contains("tools") && !probe.renders_a_question() &&
        probe_with_tools().renders_a_question()) {
      variables["tools"] = listed_tools(chat_.tools);
      return "a list of tools";
    }
    if (!chat_.tools.empty() && member_of(variables, "tools").is_array() &&
        !std::exchange(has_tried_tools_, true) &&
        simplify_refused_tools(variables["tools"], probe_with_tools())) {
      return "the tools simplified";
    }
    while (next < kRewrites.size()) {
      const Rewrite& rewrite = kRewrites[next++];
      if (rewrite.is_needed != nullptr && !(probe.*rewrite.is_needed)()) continue;
      const Json before = chat_.messages;
      rewrite.apply(chat_.messages);
      if (chat_.messages != before) return rewrite.outcome;
    }
    return {};
  }

  std::vector<Token> tokens_of(const MarkedText& prompt) const {
    require_room(prompt.text.size());
    std::vector<Token> tokens;
    try {
      tokens = model_.tokenizer.with_bos(model_.tokenizer.encode(prompt));
    } catch (const Error& error) {
      throw RequestError("messages", error.what());
    }
    if (tokens.empty()) throw RequestError("messages", "messages render to an empty prompt");
    return tokens;
  }

  // Each lies a little early, since the tokens just before it may merge with what comes next.
  std::vector<size_t> boundaries_of(const MarkedText& rendered, std::span<const Token> prompt) {
    constexpr size_t kUnsettledTokens = 2;
    const TemplateProbe probe(model_.chat_template, chat_.variables.contains("tools"));
    const auto render_text = [&](Json messages, ChatTemplate::Ending ending) {
      return render_once(std::move(messages), probe, ending).text;
    };
    std::vector<size_t> positions;
    for (const size_t offset : find_boundaries(chat_.messages, rendered.text, render_text)) {
      const std::vector<Token> start =
          model_.tokenizer.with_bos(model_.tokenizer.encode(images_.frame_start(rendered, offset)));
      const size_t shared =
          std::mismatch(start.begin(), start.end(), prompt.begin(), prompt.end()).first -
          start.begin();
      positions.push_back(shared - std::min(shared, kUnsettledTokens));
    }
    return positions;
  }

  void constrain(Request& request) const {
    if (syntax_.json_answer && prefix_ &&
        syntax_.reasoning != reply::Syntax::Reasoning::kContinued) {
      throw RequestError("messages",
                         "an answer that has begun cannot be held to a schema or a grammar; remove "
                         "the last assistant message");
    }
    try {
      if (const std::optional<Pattern> pattern = reply::pattern_of(syntax_)) {
        request.grammar =
            std::make_shared<const Grammar>(*pattern, model_.tokenizer, request.starts_text);
      }
    } catch (const SchemaError& error) {
      refuse(chat_.tools.empty() ? "response_format" : "tools", error.what());
    }
  }

  [[noreturn]] static void refuse(const char* field, std::string_view reason) {
    throw RequestError(field, fmt::format("{} cannot be enforced: {}", field, reason));
  }

  const ChatModel& model_;
  Chat chat_;
  ImageMarkers images_;
  SecretMarkers secrets_;
  reply::Syntax syntax_;
  bool has_tried_tools_ = false;
  std::optional<std::string> prefix_;  // that the reply continues
};

}  // namespace
}  // namespace chat

bool template_reasons(const ChatTemplate& chat_template) {
  return chat::TemplateProbe(chat_template, false).reasons();
}

PreparedChat prepare_chat(const ChatModel& model, Chat chat, Request request) {
  return chat::Preparation(model, std::move(chat)).run(std::move(request));
}

PreparedChat prepare_chat(const ChatEngine& engine, Chat chat, Request request) {
  const ChatModel model{engine.chat_template(),    engine.tokenizer(),    engine.vision(),
                        &engine.decoded_images(),  engine.context_size(), request.owner,
                        engine.plan().is_recurrent};
  return prepare_chat(model, std::move(chat), std::move(request));
}

}  // namespace lathe
