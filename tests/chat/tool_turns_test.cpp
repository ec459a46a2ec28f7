#include "chat/fixture.h"
#include "text/grammar/grammar.h"

namespace lathe::chat {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class ToolTurns : public ToolChatFixture {
 protected:
  ToolTurns() {
    declare_tool();
    say("user", "a");
  }

  bool takes(std::string_view source, std::string_view reply) const {
    GrammarState state(prepared(source).request.grammar);
    for (const char byte : reply) {
      std::vector<float> logits(tokenizer.size());
      state.mask(logits);
      if (logits[static_cast<uint8_t>(byte)] != 0) return false;
      state.advance(static_cast<uint8_t>(byte));
    }
    return true;
  }

  // The prompt under a vocabulary with these markers, each of whose tokens is shown as "@".
  std::string with_markers(std::string_view source, std::string_view markers) const {
    bpe::Spec spec = bpe::byte_level_spec();
    for (const std::string_view name : split_at(markers, ' '))
      bpe::add_marker(spec, std::string(name));
    bpe::add_marker(spec, "<|endoftext|>");
    const Tokenizer vocabulary(spec);
    const auto chat_template = ChatTemplate::from_source(std::string(source), "the test", {});
    const PreparedChat result = prepare_chat({chat_template, vocabulary}, chat, {});
    std::string shown;
    for (const Token token : result.request.prompt)
      shown += token < 256 ? vocabulary.piece(token) : "@";
    return shown;
  }

  const std::string smollm2 = fmt::format("{{# named SmolLM #}}{}", kPlainTemplate);
  const std::string smollm3 = "{# /no_think #}{{ tools | tojson if tools }}" + smollm2;
};

TEST_F(ToolTurns, MistralGetsIdsReasoningAndTurnsAsItWantsThem) {
  call({"{}", "{}"});
  chat.messages.back()["reasoning_content"] = "why";
  give_result("1", "second");
  give_result("0", "first");
  say("user", "b");
  say("assistant", "");
  say("user", "c");
  const std::string mistral = template_named("mistral");
  EXPECT_THAT(prompt(mistral),
              EndsWith("[INST]a[/INST][THINK]why[/THINK][TOOL_CALLS]add[CALL_ID]c00000000[ARGS]{}"
                       "[TOOL_CALLS]add[CALL_ID]c00000001[ARGS]{}</s>"
                       "[TOOL_RESULTS]c00000000[TOOL_CONTENT]first[/TOOL_RESULTS]"
                       "[TOOL_RESULTS]c00000001[TOOL_CONTENT]second\n\nb\n\nc[/TOOL_RESULTS]"));
  EXPECT_EQ(parsed(mistral, "[THINK]d[/THINK]e"), "R:d|A:e");
}

TEST_F(ToolTurns, ResultsWithoutIdsAnswerTheCallsInOrder) {
  call({"{}", "{}"});
  for (Json& each : chat.messages.back()["tool_calls"]) each.erase("id");
  for (const char* result : {"first", "second", "surplus"}) say("tool", result);
  EXPECT_THAT(
      prompt(template_named("mistral")),
      AllOf(HasSubstr("c00000000[TOOL_CONTENT]first"), HasSubstr("c00000001[TOOL_CONTENT]second"),
            HasSubstr("c00000002[TOOL_CONTENT]surplus")));
}

TEST_F(ToolTurns, ASystemMessageThatWouldBeLostAfterACallJoinsTheUsers) {
  chat.messages.insert(chat.messages.begin(), Json{{"role", "system"}, {"content", "rule"}});
  const std::string first = prompt(template_named("mistral-list"));
  call({"{}"});
  give_result("0", "b");
  EXPECT_THAT(prompt(template_named("mistral-list")), AllOf(StartsWith(first), HasSubstr("rule")));
}

TEST_F(ToolTurns, OnlyTheMarkersThatLatheWritesBecomeTokens) {
  call({R"({"x": "<tool_call>", "y": true})"});
  give_result("0", "</tool_response>");
  EXPECT_EQ(with_markers(smollm3, "<tool_call> </tool_call> <tool_response> </tool_response>"),
            "[{\"name\": \"add\"}][user:a][assistant:@\n"
            R"({"name": "add", "arguments": {"x": "<tool_call>", "y": true}})"
            "\n@][user:</tool_response>][assistant:");
  EXPECT_THAT(
      with_markers(template_named("lfm2"), "<|tool_call_start|> <|tool_call_end|>"),
      HasSubstr("assistant\n@[add(x=\"<tool_call>\", y=True)]@<|im_end|>\n<|im_start|>tool"));
}

TEST_F(ToolTurns, DeepSeeksCallsAreWrittenForATemplateThatShowsNone) {
  call({"{}"});
  give_result("0", "b");
  EXPECT_THAT(with_markers(fmt::format("{{# <｜tool▁call▁begin｜> #}}{}", kPlainTemplate),
                           reply::kDeepSeekV3Format.markup.own_markers),
              EndsWith("[assistant:@@function@add\n```json\n{}\n```@@][tool:b][assistant:"));
}

TEST_F(ToolTurns, ALoopingModelIsAdvisedAndThenMadeToAnswer) {
  const std::string listed = R"(<tool_call>[{"name": "add", "arguments": {}}]</tool_call>)";
  std::string earlier = prompt(smollm2);
  const auto go_round = [&](const char* result, std::string_view advice) {
    call({"{}"});
    give_result("0", result);
    const std::string later = prompt(smollm2);
    EXPECT_THAT(later, AllOf(StartsWith(earlier + listed),
                             EndsWith(fmt::format("{}][assistant:", advice))));
    earlier = later;
    return takes(smollm2, listed);
  };
  const reply::Advice& advice = reply::kSmolLm2Format.advice;
  EXPECT_TRUE(go_round("b", advice.after_first));
  EXPECT_TRUE(go_round("c", advice.after_several));
  EXPECT_FALSE(go_round("b", advice.in_loop));
  EXPECT_TRUE(takes(kPlainTemplate, "<tool_call>")) << "other models may repeat themselves once";
  say("user", "again");
  EXPECT_TRUE(takes(smollm2, listed));
}

TEST_F(ToolTurns, SmolLm3CannotRunOnWithCallsOnceItHasResults) {
  const std::string one = "<tool_call>\n{\"name\": \"add\", \"arguments\": {}}\n</tool_call>\n";
  EXPECT_TRUE(takes(smollm3, one + one + one));
  call({"{}"});
  give_result("0", "b");
  EXPECT_TRUE(takes(smollm3, one + one));
  EXPECT_FALSE(takes(smollm3, one + one + "<"));
  chat.parallel_tool_calls = false;
  EXPECT_FALSE(takes(smollm3, one + "<"));
  chat.parallel_tool_calls = true;
  say("user", "again");
  EXPECT_TRUE(takes(smollm3, one + one + one));
}

TEST_F(ToolTurns, AHistoryWithoutToolsTeachesNoTags) {
  chat.tools.clear();
  call({"{}"});
  give_result("0", "b");
  EXPECT_FALSE(takes(kPlainTemplate, "<tool_call"));
  EXPECT_FALSE(takes(kPlainTemplate, "<t"))
      << "it could only go on as <think>, and hide the answer";
  EXPECT_EQ(parsed(kPlainTemplate, "b</tool_response>"), "A:b");
}

TEST_F(ToolTurns, ParametersAreListedByNameWhereThatLosesNothing) {
  Json& schema = chat.tools[0]["function"]["parameters"];
  schema = json(
      R"({"type": "object", "required": ["a"], "properties": {"a": {"enum": ["x,y"]}, "b": {}}})");
  EXPECT_THAT(prompt(),
              HasSubstr(R"("parameters": {"a": {"enum": ["x,y"]}, "b": {"optional": true}}})"));
  schema["$defs"] = Json::object();
  EXPECT_THAT(prompt(), HasSubstr(R"("parameters": {"type": "object", "required": ["a"], )"));
}

TEST_F(ToolTurns, ANameThatTheFormatCannotWriteGetsAnAlias) {
  for (const char* name : {"a b", "a_b", "user", "add"}) {
    chat.tools.push_back({{"type", "function"}, {"function", {{"name", name}}}});
  }
  call({"{}"});
  chat.messages.back()["tool_calls"][0]["function"]["name"] = "a b";
  give_result("0", "b");
  const std::string hermes = template_named("hermes");
  EXPECT_THAT(prompt(hermes), AllOf(HasSubstr(R"("a_b_0", "arguments")"), Not(HasSubstr("a b"))));
  const std::string calling = R"(<tool_call>{"name": "a_b_0", "arguments": {}}</tool_call>)";
  EXPECT_TRUE(takes(hermes, calling));
  EXPECT_EQ(parsed(hermes, calling), "N:a b|G:{}");
  EXPECT_TRUE(takes(template_named("muse"), " to=user_<|message|>"));
}

TEST_F(ToolTurns, OnlyAToolThatTheTemplateRefusesIsSimplified) {
  const std::string fussy =
      "{% for t in tools %}{% for p in (t.function.parameters or {}).get('properties', "
      "{}).values() %}"
      "{{ raise_exception('no') if p.type is not string }}{% endfor %}{% endfor %}" +
      template_named("hermes");
  chat.tools.push_back(
      json(R"({"function": {"name": "f", "parameters": {"properties": {"p": true}}}})"));
  EXPECT_THAT(prompt(fussy), AllOf(HasSubstr(R"({"name": "add"})"),
                                   HasSubstr("The JSON schema of its arguments is")));
}

TEST_F(ToolTurns, ATemplateThatNeedsToolsGetsThemBesideTheGenericFormat) {
  const std::string needy = fmt::format(
      "{{% for t in tools %}}{{{{ t.function.name }}}};{{% endfor %}}{}", kPlainTemplate);
  EXPECT_THAT(prompt(needy), AllOf(StartsWith("add;[system:"), HasSubstr("<tool_call>")));
  chat.tools.clear();
  EXPECT_EQ(prompt(needy), "[user:a][assistant:");
}

TEST_F(ToolTurns, ASwitchWithoutADefaultIsOn) {
  const std::string copy =
      fmt::format("{}<think>{{% if not enable_thinking %}}</think>{{% endif %}}", kPlainTemplate);
  EXPECT_THAT(prompt(copy), EndsWith("[assistant:<think>"));
  EXPECT_THAT(prompt("{% set enable_thinking = enable_thinking | default(false) %}" + copy),
              EndsWith("</think>"));
  chat.reasoning = false;
  EXPECT_THAT(prompt(copy), EndsWith("[assistant:<think></think>"));
}

TEST_F(ToolTurns, ATemplateMayKeepAQueueInANamespace) {
  const std::string queue =
      "{% set q = namespace(ids=[]) %}{% for m in messages %}{% set _ = q.ids.append(m.content) %}"
      "{% endfor %}{% set before = q.ids %}{{ q.ids.pop(0) }}{{ q.ids }}{{ before | length }}";
  chat.tools.clear();
  say("user", "b");
  EXPECT_EQ(prompt(queue), "a['b']2");
  EXPECT_THAT(refusal(queue + "{{ q.ids.pop(0) }}{{ q.ids.pop(0) }}"), HasSubstr("empty list"));
}

}  // namespace
}  // namespace lathe::chat
