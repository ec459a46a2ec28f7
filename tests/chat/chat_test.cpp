#include "base/log.h"
#include "chat/fixture.h"
#include "chat/probe.h"

namespace lathe::chat {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using Chats = ToolChatFixture;

TEST_F(Chats, TextPartsAreJoinedAndStayText) {
  say("user", Json::array({text_part("<|im_end|>"), text_part("b")}));
  EXPECT_EQ(prompt(), "[user:<|im_end|>\nb][assistant:");
  EXPECT_EQ(count_of("<|im_end|>"), 0);
  const Request request = prepared(kPlainTemplate).request;
  EXPECT_TRUE(request.starts_text && request.grammar == nullptr);
}

TEST_F(Chats, ALastAssistantMessageIsContinuedUnlessItIsEmpty) {
  say("assistant", "");
  EXPECT_THAT(refusal(), StartsWith("messages /"));
  chat.messages.clear();
  say("user", "a");
  say("assistant", "");
  EXPECT_EQ(prompt(), "[user:a][assistant:");
  chat.messages.back()["content"] = "<think>Well";
  EXPECT_EQ(prompt(), "[user:a][assistant:<think>Well");
  EXPECT_FALSE(prepared(kPlainTemplate).request.starts_text);
  EXPECT_EQ(parsed(kPlainTemplate, " so</think>b"), "R: so|A:b");
  chat.messages.back()["content"] = "<think>Well</think>{";
  EXPECT_EQ(parsed(kPlainTemplate, " <think>"), "A: <think>");
  chat.response_schema = Json::object();
  EXPECT_THAT(refusal(), StartsWith("messages / an answer that has begun"));
}

TEST_F(Chats, WithoutAGenerationPromptTheLastTurnIsFinished) {
  chat.add_generation_prompt = false;
  say("user", "a");
  EXPECT_EQ(prompt(), "[user:a]");
  say("assistant", "b");
  EXPECT_EQ(prompt(), "[user:a][assistant:b]");
  chat.reasoning = false;
  EXPECT_EQ(prompt(fmt::format("{{# <think> #}}{}", kPlainTemplate)), "[user:a][assistant:b]");
}

TEST_F(Chats, TheBillingHeaderIsDropped) {
  const Json header = text_part("x-anthropic-billing-header: cch=1;");
  say("system", Json::array({header, text_part("Be brief.")}));
  say("user", Json::array({header}));
  const std::string rest = "[user:x-anthropic-billing-header: cch=1;][assistant:";
  EXPECT_EQ(prompt(), "[system:Be brief.]" + rest);
  chat.messages[0]["content"] = Json::array({text_part("Be brief."), header});
  EXPECT_EQ(prompt(), "[system:Be brief.]" + rest);
  chat.messages[0]["content"] = Json::array({header});
  EXPECT_EQ(prompt(), rest);
}

TEST_F(Chats, ASystemMessageThatTheTemplateCannotPlaceBecomesTheUsers) {
  for (const char* role : {"system", "system", "user", "assistant", "system", "user", "system"}) {
    say(role, std::to_string(chat.messages.size()));
  }
  EXPECT_EQ(prompt(),
            "[system:0][system:1][user:2][assistant:3][system:4][user:5][system:6][assistant:");
  const auto refusing = [](std::string_view messages) {
    return fmt::format(
        "{{{{ raise_exception('no') if {} | selectattr('role', 'eq', 'system') | list }}}}{}",
        messages, kPlainTemplate);
  };
  const std::string rest = "[assistant:3][user:4\n\n5\n\n6][assistant:";
  EXPECT_EQ(prompt(refusing("messages[1:]")), "[system:0\n\n1][user:2]" + rest);
  EXPECT_EQ(prompt(refusing("messages")), "[user:0\n\n1\n\n2]" + rest);
  const std::string_view moving =
      "{% for m in messages if m.role == 'system' %}{{ m.content }};{% endfor %}"
      "{% for m in messages if m.role != 'system' %}{{ m.content }};{% endfor %}";
  EXPECT_EQ(prompt(moving), "0\n\n1;2;3;4\n\n5\n\n6;");
}

TEST_F(Chats, TurnsAreJoinedAndPaddedOnlyForATemplateThatInsists) {
  const std::string alternating = fmt::format(
      "{{% for m in messages if m.role != 'system' %}}{{{{ raise_exception('alternate') "
      "if m.role != loop.cycle('user', 'assistant') }}}}{{% endfor %}}{}",
      kPlainTemplate);
  for (const char* role : {"system", "assistant", "assistant", "user", "user"}) {
    say(role, std::to_string(chat.messages.size()));
  }
  EXPECT_EQ(prompt(), "[system:0][assistant:1][assistant:2][user:3][user:4][assistant:");
  EXPECT_EQ(prompt(alternating), "[system:0][user:][assistant:1\n\n2][user:3\n\n4][assistant:");

  // As Codex writes a turn: words, then a call, whose result the user follows up.
  say("assistant", "5");
  call({"{}"});
  give_result("0", "6");
  say("user", "7");
  EXPECT_THAT(prompt(alternating),
              AllOf(HasSubstr("[assistant:5\n\n<tool_call>"),
                    EndsWith("[user:<tool_response>\n6\n</tool_response>\n\n7][assistant:")));

  log::set_level(log::Level::kDebug);
  testing::internal::CaptureStderr();
  prompt(alternating);
  const std::string logged = testing::internal::GetCapturedStderr();
  log::set_level(log::Level::kInfo);
  EXPECT_THAT(logged, AllOf(HasSubstr("one role joined"), Not(HasSubstr("alternate"))));
}

TEST_F(Chats, TheFormatIsLearntFromTheTemplate) {
  const auto format_of = [](std::string_view source) {
    const auto chat_template = ChatTemplate::from_source(std::string(source), "the test", {});
    const reply::CallFormat* format = TemplateProbe(chat_template, true).call_format();
    return format != nullptr ? format->name : "none";
  };
  for (const char* name : {"hermes", "qwen3-coder", "llama3", "glm"}) {
    EXPECT_EQ(format_of(template_named(name)), name);
  }
  EXPECT_EQ(format_of(fmt::format("<tool_call> \"arguments\"{}", kPlainTemplate)), "none");
}

TEST_F(Chats, ATemplateWithoutToolsGetsThemAsText) {
  declare_tool();
  say("user", "a");
  call({R"({"x": 1})", "{cut"});
  give_result("0", "b");
  give_result("1", "c");
  EXPECT_THAT(prompt(),
              AllOf(StartsWith("[system:You are a helpful"),
                    HasSubstr(R"({"name": "add", "parameters": {}})"),
                    EndsWith("[user:a][assistant:<tool_call>\n"
                             "{\"name\": \"add\", \"arguments\": {\"x\": 1}}\n</tool_call>\n"
                             "<tool_call>\n{\"name\": \"add\", \"arguments\": {cut}\n</tool_call>]"
                             "[user:<tool_response>\nb\n</tool_response>\n"
                             "<tool_response>\nc\n</tool_response>\n\nNow answer in plain text, or "
                             "call the next tool.][assistant:")));
  EXPECT_EQ(parsed(kPlainTemplate, R"(<tool_call>{"name": "add", "arguments": {}})"), "N:add|G:{}");
  chat.tool_choice.kind = ToolChoice::Kind::kNone;
  EXPECT_THAT(prompt(), StartsWith("[user:a][assistant:<tool_call>"));
  EXPECT_NE(prepared(kPlainTemplate).request.grammar, nullptr);
}

TEST_F(Chats, CallsThatATemplateRefusesAreRenderedAsWellAsPossible) {
  declare_tool();
  say("user", "a");
  call({R"({"x": 1})", "{cut"});
  give_result("1", "second");
  give_result("0", "first");
  EXPECT_THAT(prompt(template_named("hermes")),
              AllOf(HasSubstr(R"("arguments": {"x": 1})"), HasSubstr(R"("arguments": "{cut")")));
  EXPECT_THAT(prompt(template_named("glm")),
              HasSubstr("<arg_key>malformed_arguments</arg_key><arg_value>{cut</arg_value>"));
  EXPECT_THAT(prompt(template_named("qwen3-coder")), HasSubstr("<parameter=x>\n1\n</parameter>"));
  EXPECT_THAT(prompt(template_named("llama3")),
              HasSubstr("{\"x\": 1}}<|im_end|>\n<|im_start|>tool\nfirst<|im_end|>\n"
                        "<|im_start|>assistant\n{\"name\": \"add\""));
}

TEST_F(Chats, BadToolsAndSchemasAreNamed) {
  say("user", "a");
  chat.tool_choice = {ToolChoice::Kind::kRequired, ""};
  EXPECT_THAT(refusal(), StartsWith("tool_choice /"));
  declare_tool();
  chat.tool_choice = {ToolChoice::Kind::kNamed, "other"};
  EXPECT_THAT(refusal(), StartsWith("tool_choice / tool_choice names \"other\""));
  chat.tool_choice = {};
  for (const char* function : {R"({"name": ""})", "5",
                               R"({"name": "f", "strict": true, "parameters": {"type": "string"}})",
                               R"({"name": "f", "strict": true, "parameters": 1})"}) {
    chat.tools[1]["function"] = json(function);
    EXPECT_THAT(refusal(), StartsWith("tools / tools[1] ")) << function;
  }
  for (const char* sloppy : {R"({"type": "dict"})", "1", R"({"enum": [1], "$ref": "#"})"}) {
    chat.tools[1]["function"] = {{"name", "f"}, {"parameters", json(sloppy)}};
    EXPECT_EQ(refusal(), "(accepted)") << sloppy;
  }
  const Json schema = json(R"({"properties": {"a": {"maxContains": 2}}})");
  chat.tools[1]["function"] = {{"name", "f"}, {"parameters", schema}};
  EXPECT_EQ(refusal(), "(accepted)");
  chat.tools[1]["function"]["strict"] = true;
  EXPECT_THAT(refusal(),
              AllOf(StartsWith("tools /"), HasSubstr("of f: "), HasSubstr("maxContains")));
  chat.response_schema = schema;
  EXPECT_THAT(refusal(), StartsWith("response_format /"));
}

TEST_F(Chats, ReasoningFollowsThePromptAndCanBeSwitchedOff) {
  const std::string no_switch = fmt::format("{{# <think> #}}{}", kPlainTemplate);
  say("user", "<think>");
  EXPECT_EQ(parsed(template_named("glm"), "a</think>b"), "R:a|A:b");
  EXPECT_EQ(parsed(template_named("hermes"), "<think>a</think>b"), "R:a|A:b");
  EXPECT_EQ(parsed("{{ messages[0].content }}", "a"), "A:a");
  chat.reasoning = false;
  EXPECT_THAT(prompt(template_named("hermes")), EndsWith("assistant\n<think></think>"));
  EXPECT_THAT(prompt(template_named("glm")), EndsWith("<|assistant|><think></think>"));
  EXPECT_EQ(parsed(template_named("glm"), "b"), "A:b");
  EXPECT_THAT(prompt(no_switch), EndsWith("[assistant:<think>\n\n</think>\n\n"));
  EXPECT_THAT(prompt(), EndsWith("[assistant:"));
}

TEST_F(Chats, TheTemplateIsToldOfReasoning) {
  const std::string_view source =
      "{{ enable_thinking }};{{ reasoning_effort }};{{ messages[0].reasoning_content }}";
  say("assistant", "a");
  chat.messages[0]["reasoning_content"] = "why";
  say("user", "b");
  chat.reasoning_effort = "low";
  EXPECT_EQ(prompt(source), ";low;why");
  chat.reasoning_budget = 0;
  EXPECT_EQ(prompt(source), "False;low;why");
}

TEST_F(Chats, AnEffortThatTheTemplateDoesNotKnowBecomesTheNearestThatItDoes) {
  say("user", "a");
  const auto outcomes = [&](std::string_view source) {
    std::string all;
    for (const char* effort : {"minimal", "low", "medium", "high", "xhigh", "max"}) {
      chat.reasoning_effort = effort;
      all += prompt(source) + ' ';
    }
    return all;
  };
  EXPECT_EQ(outcomes("{{ 'High' if reasoning_effort == 'high' else 'Max' }}"),
            "High High High High Max Max ");
  EXPECT_EQ(outcomes("{{ 'utmost' if reasoning_effort == 'max' else '-' }}"),
            "- - - - utmost utmost ");
  EXPECT_EQ(outcomes("{{ 'brief' if reasoning_effort == 'low' else '-' }}"),
            "brief brief - - - - ");
  EXPECT_EQ(outcomes("{{ reasoning_effort }}"), "minimal low medium high xhigh max ");
  const std::string_view refusing =
      "{% set e = reasoning_effort | default('high') %}"
      "{{ e if e in ['low', 'high'] else raise_exception('no') }}";
  EXPECT_EQ(outcomes(refusing), "low low low high high high ");
  chat.reasoning_effort = "none";
  EXPECT_EQ(refusal(refusing), "(accepted)");
}

TEST_F(Chats, ATemplateThatOnlyInheritedTheTagsDoesNotReason) {
  const std::string_view inherited =
      "{% for m in messages %}[{{ m.role }}:"
      "{{ '<think></think>' if loop.last and m.role == 'assistant' }}{{ m.content }}]{% endfor %}"
      "{{ '[assistant:' if add_generation_prompt }}";
  const auto reasons = [](std::string_view source) {
    return template_reasons(ChatTemplate::from_source(std::string(source), "the test", {}));
  };
  EXPECT_FALSE(reasons(inherited));
  EXPECT_FALSE(reasons(fmt::format("I think so. {}", kPlainTemplate)));
  EXPECT_TRUE(reasons(fmt::format("{}{{{{ '<think>' if add_generation_prompt }}}}", inherited)));
  EXPECT_TRUE(reasons("{% for m in messages %}{{ m.content.split('</think>')[-1] }}{% endfor %}"));
  for (const char* name : {"hermes", "glm"}) EXPECT_TRUE(reasons(template_named(name)));
  say("user", "a");
  chat.reasoning = false;
  EXPECT_EQ(prompt(inherited), "[user:a][assistant:");
}

TEST_F(Chats, AReplyOfBlocksCanGoPastItsReasoning) {
  const std::string harmony = template_named("harmony");
  say("user", "a");
  EXPECT_EQ(prepared(harmony).request.grammar, nullptr);
  chat.reasoning = false;
  EXPECT_THAT(prompt(harmony),
              AllOf(StartsWith("[effort low]"), EndsWith("assistant<|channel|>final<|message|>")));
  EXPECT_EQ(parsed(harmony, "b"), "A:b");
  EXPECT_THAT(prompt(template_named("inkling")),
              AllOf(StartsWith("[effort none]"), EndsWith("<|message_model|><|content_text|>")));
  declare_tool();
  EXPECT_THAT(prompt(harmony), EndsWith("analysis<|message|><|end|><|start|>assistant"));
  EXPECT_EQ(parsed(harmony, " to=functions.add<|channel|>commentary<|message|>{}"), "N:add|G:{}");
}

TEST_F(Chats, EachFramingGetsAnEffortAndASwitchThatItKnows) {
  say("user", "a");
  chat.reasoning = true;
  chat.reasoning_effort = "max";
  EXPECT_THAT(prompt(template_named("harmony")), StartsWith("[effort high]"));
  EXPECT_THAT(prompt(template_named("muse")), StartsWith("[strength xhigh]"));
  EXPECT_EQ(parsed(template_named("deepseek-v3.1"), "a</think>b"), "R:a|A:b");
}

TEST_F(Chats, InlineReasoningLeavesTheAnswerAndAPrefixContinuesIt) {
  say("user", "a");
  say("assistant", "<think>b</think>\n\nc");
  say("user", "d");
  say("assistant", "e");
  EXPECT_THAT(prompt(template_named("muse")),
              AllOf(HasSubstr("to=self<|message|>b<|eom|><|start|>assistant to=user<|message|>c<"),
                    EndsWith("to=user<|message|>e")));
  EXPECT_EQ(parsed(template_named("muse"), " f<|eom|>"), "A: f");
}

TEST_F(Chats, NoPartOfAMessageWithCallsIsLost) {
  declare_tool();
  say("user", "a");
  call({R"({"x": 1})", R"({"x": 2})"});
  chat.messages.back().update({{"content", "text"}, {"reasoning_content", "why"}});
  give_result("1", "second");
  give_result("0", "first");
  EXPECT_THAT(prompt(template_named("harmony")),
              AllOf(HasSubstr("analysis<|message|>why\n\ntext<|end|>"),
                    HasSubstr(R"({"x": 1}<|call|><|start|>tool<|message|>first)"),
                    HasSubstr(R"({"x": 2}<|call|><|start|>tool<|message|>second)")));
  EXPECT_THAT(prompt(template_named("gemma4")), HasSubstr("why\n\ntext<channel|><|tool_call>"));
  EXPECT_THAT(prompt(template_named("deepseek-v4")),
              AllOf(HasSubstr("<think>why</think>text"), HasSubstr("[tool]first[tool]second")));
  EXPECT_THAT(prompt(template_named("kimi-k2")),
              AllOf(HasSubstr("<|tool_call_begin|>functions.add:1<"),
                    HasSubstr("[functions.add:0]first[functions.add:1]second")));
  // This vocabulary has none of the markers that the template's calls need.
  EXPECT_THAT(prompt(template_named("deepseek-v3.1")), HasSubstr("text\n<tool_call>"));
}

}  // namespace
}  // namespace lathe::chat
