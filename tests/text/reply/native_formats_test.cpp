#include <random>

#include "text/grammar/budget.h"
#include "text/grammar/node.h"
#include "text/grammar/replies.h"
#include "text/reply/json_calls.h"
#include "text/reply/replay.h"

namespace lathe::reply {
namespace {

using NativeCases = std::vector<std::pair<std::string, std::string>>;
constexpr const char* kNotTaken = "(refused)";

Syntax native_syntax(const CallFormat& format) {
  Syntax syntax;
  if (format.framing != nullptr) syntax.framing = format.framing;
  syntax.reasoning = Syntax::Reasoning::kOptional;
  syntax.format = &format;
  syntax.calls = Syntax::Calls::kOptional;
  syntax.tools = {
      tool_of("now", R"({"type": "object", "properties": {}, "additionalProperties": false})"),
      tool_of("put", R"({"type": "object", "required": ["s"], "properties": {
        "s": {"type": "string", "maxLength": 20}, "n": {"enum": [5, "5"]}, "a:b": {"type": "null"},
        "o": {"type": "object", "additionalProperties": {"type": "array", "maxItems": 2}}}})")};
  return syntax;
}

std::string read_both_ways(const Syntax& syntax, std::string_view text) {
  std::string whole = outline(replay(ReplyParser(syntax), {text}));
  EXPECT_EQ(outline(replay(ReplyParser(syntax), bytes_of(text))), whole) << text;
  return whole;
}

void expect_readings(const Syntax& syntax, const NativeCases& cases) {
  const Pattern pattern = pattern_of(syntax).value();
  for (const auto& [text, expected] : cases) {
    const bool is_taken = pattern.match(text) == Pattern::Match::kWhole;
    EXPECT_EQ(is_taken ? read_both_ways(syntax, text) : kNotTaken, expected) << text;
  }
}

TEST(NativeFormats, Gemma4) {
  const auto put = [](std::string_view members) {
    return replaced(fmt::format("<|tool_call>call:put{{{}}}<tool_call|>", members), "'", "<|\"|>");
  };
  expect_readings(
      native_syntax(kGemma4Format),
      {{"<|channel>thought\nHm.\n<channel|>Yes.", "R:Hm.|A:Yes."},
       {"So " + put("s:'a\"\n}<tool_call|>'") + "<|tool_call>call:now{}<tool_call|>",
        R"(A:So|N:put|G:{"s": "a\"\n}<tool_call|>"}|N:now|G:{})"},
       {put("'a:b':null,n:'5', o:{k l:[-1.5,{x:'é'}],m:[]},s:''"),
        R"(N:put|G:{"a:b": null, "n": "5", "o": {"k l": [-1.5, {"x": "é"}], "m": []}, "s": ""})"},
       {"<|channel>thought\nHm. " + put("n:5,s:'x'"), R"(R:Hm.|N:put|G:{"n": 5, "s": "x"})"},
       {"<|channel>thought\n" + put("n:6") + "<channel|>", kNotTaken},
       {put("s:\"x\""), kNotTaken},
       {put("s:'x',s:'y'"), kNotTaken},
       {put("s:'x',"), kNotTaken},
       {put("n:5"), kNotTaken}});
}

TEST(NativeFormats, Harmony) {
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  const std::string call = "<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}";
  expect_readings(native_syntax(kHarmonyFormat),
                  {{thought + "<|channel|>final<|message|>Use to=functions.now",
                    "R:Hm.|A:Use to=functions.now"},
                   {thought + call, "R:Hm.|N:now|G:{}"},
                   {R"( to=functions.put<|channel|>commentary json<|message|>{"s": "<|end|>"})",
                    R"(N:put|G:{"s": "<|end|>"})"},
                   {"<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant" + call,
                    "A:Wait.|N:now|G:{}"},
                   {call + "<|end|><|start|>assistant" + call, kNotTaken},
                   {"<|channel|>commentary to=functions.other<|message|>{}", kNotTaken},
                   {thought, kNotTaken}});
}

TEST(NativeFormats, DeepSeek) {
  const auto among_calls = [](std::string_view call) {
    const std::string one = fmt::format("<｜tool▁call▁begin｜>{}<｜tool▁call▁end｜>", call);
    return fmt::format("So<｜tool▁calls▁begin｜>{0}\n{0}<｜tool▁calls▁end｜>", one);
  };
  const std::string both = "A:So|N:now|G:{}|N:now|G:{}";
  expect_readings(native_syntax(kDeepSeekV3Format),
                  {{among_calls("function<｜tool▁sep｜>now\n```json\n{}\n```"), both}});
  expect_readings(native_syntax(kDeepSeekV31Format), {{among_calls("now<｜tool▁sep｜>{}"), both},
                                                      {"<｜tool▁call▁begin｜>", kNotTaken}});
}

TEST(NativeFormats, DsmlSaysWhichValuesAreStrings) {
  const auto parameter = [](const char* key, bool is_string, const char* value) {
    return fmt::format("<｜DSML｜parameter name=\"{}\" string=\"{}\">{}</｜DSML｜parameter>\n", key,
                       is_string, value);
  };
  const auto put = [](const std::string& parameters) {
    return "<think>Hm.</think>\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"put\">\n" +
           parameters + "</｜DSML｜invoke>\n</｜DSML｜tool_calls>";
  };
  const std::string text = parameter("s", true, "[1]");
  expect_readings(
      native_syntax(kDeepSeekV4Format),
      {{put(text + parameter("n", true, "5")), R"(R:Hm.|N:put|G:{"s": "[1]", "n": "5"})"},
       {put(parameter("n", false, "5") + parameter("o", false, "{}") + text),
        R"(R:Hm.|N:put|G:{"n": 5, "o": {}, "s": "[1]"})"},
       {put(parameter("s", false, "1")), kNotTaken},
       {put(text + parameter("o", true, "{}")), kNotTaken}});
}

TEST(NativeFormats, KimiK2) {
  const std::string calls =
      "<|tool_calls_section_begin|><|tool_call_begin|>functions.a:b:12"
      "<|tool_call_argument_begin|>{}<|tool_call_end|><|tool_calls_section_end|>";
  Syntax syntax = native_syntax(kKimiK2Format);
  syntax.tools[0].name = "a:b";
  expect_readings(syntax, {{"<think>Hm.</think>So" + calls, "R:Hm.|A:So|N:a:b|G:{}"},
                           {"<think>Hm." + calls, "R:Hm.|N:a:b|G:{}"}});
}

TEST(NativeFormats, MuseGlimmer) {
  const std::string next = "<|eom|><|start|>assistant";
  const std::string call =
      " to=put<|message|><atem:function_calls>\n<atem:invoke name=\"put\">\n"
      "<atem:parameter name=\"s\"> a\n</atem:parameter>\n</atem:invoke>\n</atem:function_calls>";
  const std::string called = R"(N:put|G:{"s": " a\n"})";
  expect_readings(native_syntax(kMuseFormat),
                  {{" to=self<|message|>Hm." + next + " to=user<|message|>Yes.", "R:Hm.|A:Yes."},
                   {call + next + call, called + "|" + called},
                   {replaced(call, "to=put", "to=now"), kNotTaken}});
}

TEST(NativeFormats, Inkling) {
  Syntax syntax = native_syntax(kInklingFormat);
  syntax.entry = Syntax::Entry::kBeforeBlock;
  const auto block = [](std::string_view rest) {
    return fmt::format("<|message_model|>{}<|end_message|>", rest);
  };
  const std::string text = block("<|content_text|>So.");
  const std::string call = block(R"(now<|content_invoke_tool_json|>{"name":"now","args":{}})");
  expect_readings(syntax, {{block("<|content_thinking|>Hm.") + text + text + call + call,
                            "R:Hm.|A:So.\n\nSo.|N:now|G:{}|N:now|G:{}"},
                           {"<|content_text|>So.", kNotTaken}});
}

TEST(NativeFormats, Mistral) {
  const std::string now = R"({"name": "now", "arguments": {})";
  expect_readings(native_syntax(kMistralListFormat),
                  {{"So[TOOL_CALLS] [" + now + R"(, "id": "a1B2c3D4e"}, )" + now + "}]",
                    "A:So|N:now|G:{}|N:now|G:{}"},
                   {"[TOOL_CALLS][" + now + R"(, "id": "short"}])", kNotTaken},
                   {"[TOOL_CALLS][]", kNotTaken}});
  Syntax syntax = native_syntax(kMistralFormat);
  syntax.framing = &kMistralFraming;
  expect_readings(
      syntax,
      {{R"([THINK]Hm.[/THINK]So[TOOL_CALLS]put[ARGS]{"s": "[ARGS]"}[TOOL_CALLS]now[ARGS]{})",
        R"(R:Hm.|A:So|N:put|G:{"s": "[ARGS]"}|N:now|G:{})"},
       {"[TOOL_CALLS]now[CALL_ID]a1B2c3D4e[ARGS]{}", "N:now|G:{}"},
       {"[THINK]No [TOOL_CALLS] here.[/THINK]Yes.", "R:No  here.|A:Yes."},
       {"[TOOL_CALLS]other[ARGS]{}", kNotTaken}});
}

TEST(NativeFormats, SmolLm2) {
  const std::string now = R"({"name": "now", "arguments": {}})";
  expect_readings(
      native_syntax(kSmolLm2Format),
      {{"<tool_call>[\n" + now + ",\n" + now + "\n]</tool_call>", "N:now|G:{}|N:now|G:{}"},
       {"<tool_call>[" + now + ",]</tool_call>", kNotTaken},
       {"<tool_call>[]</tool_call>", kNotTaken}});
}

std::string lfm_calls(std::string_view list) {
  return fmt::format("<|tool_call_start|>[{}]<|tool_call_end|>", list);
}

TEST(NativeFormats, Lfm2WritesPython) {
  Syntax syntax = native_syntax(kLfm2Format);
  syntax.tools.push_back(tool_of("set.it", R"({"type": "object", "required": ["b"], "properties": {
      "a": {"type": "array"}, "b": {"type": ["boolean", "null", "number"]}, "c": {"type": "string"}}})"));
  expect_readings(
      syntax,
      {{"So" + lfm_calls(R"x(set.it(c="\"), x=", b=True,a=[1, ")"]), now(), set.it(b=None))x"),
        R"x(A:So|N:set.it|G:{"c": "\"), x=", "b": true, "a": [1, ")"]}|N:now|G:{}|N:set.it|G:{"b": null})x"},
       {lfm_calls("set.it(b=-1.5)"), R"(N:set.it|G:{"b": -1.5})"},
       {lfm_calls(R"(put(**{"a:b": null, "s": ""}))"), R"(N:put|G:{"a:b": null, "s": ""})"},
       {lfm_calls("set.it(a=[])"), kNotTaken},
       {lfm_calls("set.it(b=1, b=1)"), kNotTaken},
       {lfm_calls("set.it(b=1, c=None)"), kNotTaken},
       {lfm_calls("put()"), kNotTaken}});
}

TEST(NativeFormats, ManyPythonArgumentsComeAsDeclared) {
  Syntax syntax = native_syntax(kLfm2Format);
  syntax.tools = {tool_of("f", R"({"type": "object", "required": ["c"], "properties": {
      "a": {}, "b": {}, "c": {}, "d": {}, "e": {}, "f": {}, "g": {}}})")};
  expect_readings(syntax, {{lfm_calls("f(b=1, c=2, g=3)"), R"(N:f|G:{"b": 1, "c": 2, "g": 3})"},
                           {lfm_calls("f(c=2, b=1)"), kNotTaken},
                           {lfm_calls("f(b=1, d=2)"), kNotTaken}});
}

TEST(NativeFormats, RandomPythonCallsAreValid) {
  Syntax syntax = native_syntax(kLfm2Format);
  syntax.calls = Syntax::Calls::kRequired;
  syntax.reasoning = Syntax::Reasoning::kAbsent;
  syntax.most_calls = 1;
  syntax.tools = {tool_of("f", R"({"type": "object", "required": ["b", "c"], "properties": {
      "a": {"type": "array", "maxItems": 2}, "b": {"type": ["boolean", "null", "integer"]},
      "c": {"type": "string", "maxLength": 9}}})")};
  const Pattern pattern = pattern_of(syntax).value();
  const Pattern valid = json_arguments(syntax.tools[0]);
  std::mt19937 random(2);
  size_t finished = 0;
  for (int round = 0; round < 20; ++round) {
    const std::optional<std::string> text = grammar::Writer(pattern).improvise(random, 200);
    if (!text) continue;
    ++finished;
    read_both_ways(syntax, *text);
    const std::string json = replay(ReplyParser(syntax), {*text}).at(1).text;
    EXPECT_EQ(valid.match(dump_json(parse_json(json, *text))), Pattern::Match::kWhole) << *text;
  }
  EXPECT_GT(finished, 5);
}

TEST(NativeFormats, CallsThatEndAReplyEndItsReasoningAndAMentionDoesNot) {
  const std::string call = "<tool_call>\n<function=now>\n</function>\n</tool_call>";
  const std::string long_call =
      replaced(call, "now>\n", "put>\n<parameter=s>\n</think>\n</parameter>\n");
  Syntax syntax = native_syntax(kQwen3CoderFormat);
  syntax.reasoning = Syntax::Reasoning::kOpened;
  expect_readings(
      syntax, {{"Hm.\n\n" + call, "R:Hm.|N:now|G:{}"},
               {"A <tool_call> now. " + call + call, "R:A <tool_call> now.|N:now|G:{}|N:now|G:{}"},
               {long_call, R"(N:put|G:{"s": "</think>"})"},
               {"Hm. " + call + "\n</think>No.", "R:Hm. " + call + "|A:No."},
               {call + " or not</think>" + call, "R:" + call + " or not|N:now|G:{}"},
               {"Hm. <tool_call>", kNotTaken},
               {call + " or not", kNotTaken}});
  EXPECT_EQ(read_both_ways(syntax, "Cut <tool_call>\n<fun"), "R:Cut <tool_call>\n<fun");
  syntax.separates_reasoning = false;
  expect_readings(syntax, {{"Hm. " + call, "A:<think>Hm. </think>|N:now|G:{}"}});
  syntax.calls = Syntax::Calls::kForbidden;
  expect_readings(syntax, {{"Hm. " + call, kNotTaken}});
}

TEST(NativeFormats, TagsThatLatheTaughtAModelReachNoAnswer) {
  for (const CallFormat* format : {&kGenericFormat, &kSmolLm2Format, &kSmolLm3Format}) {
    Syntax syntax = native_syntax(*format);
    expect_readings(syntax, {{"<tool_response>17</tool_response>.</tool_call>", "A:17."}});
    syntax.calls = Syntax::Calls::kForbidden;
    expect_readings(syntax, {{"So <tool_call ", kNotTaken},
                             {"\n< tool_call>", kNotTaken},
                             {"1 < 2 <b>", "A:1 < 2 <b>"}});
  }
}

TEST(NativeFormats, NoMarkerOfAReplyWithoutAGrammarReachesTheAnswer) {
  Syntax syntax;
  syntax.reasoning = Syntax::Reasoning::kOptional;
  syntax.framing = &kHarmonyFraming;
  const std::string next = "<|end|><|start|>assistant";
  for (const auto& [text, expected] :
       NativeCases{{"<|channel|>analysis<|message|>a" + next + "<|channel|>fin", "R:a"},
                   {"<|channel|>analysis to=python<|message|>1" + next +
                        "<|channel|>final json<|message|>2",
                    "R:1|A:2"},
                   {"<|channel|>final<|message|>a <|message|>b<|end|>", "A:a b"},
                   {"No header.", "A:No header."}}) {
    EXPECT_EQ(read_both_ways(syntax, text), expected);
  }
  syntax.framing = &kGemma4Framing;
  syntax.vocabulary_markups = {kGemma4Format.markup};
  const std::string untidy = "a<channel|><|channel>thought b<|\"|><channel|>c<|channel>";
  EXPECT_EQ(read_both_ways(syntax, untidy), "A:a|R:b|A:c");
  syntax.separates_reasoning = false;
  EXPECT_EQ(read_both_ways(syntax, untidy), "A:a<think> b</think>\n\nc");
}

class EachNativeFormat : public testing::TestWithParam<const CallFormat*> {
 protected:
  // What leads from the end of reasoning to the text of an answer.
  std::string way_to_answer() const {
    const Framing& framing = *syntax.framing;
    if (framing.blocks == nullptr) return std::string(framing.reasoning_close);
    return fmt::format("{}{}{}", framing.reasoning_close, framing.blocks->start,
                       framing.blocks->answer_headers.front());
  }

  Syntax syntax = native_syntax(*GetParam());
};

TEST_P(EachNativeFormat, RandomRepliesAreValidCalls) {
  syntax.calls = Syntax::Calls::kRequired;
  syntax.reasoning = Syntax::Reasoning::kAbsent;
  syntax.most_calls = 1;
  const Pattern pattern = pattern_of(syntax).value();
  std::mt19937 random(5);
  size_t finished = 0;
  for (int round = 0; round < 6; ++round) {
    const std::optional<std::string> text = grammar::Writer(pattern).improvise(random, 400);
    if (!text) continue;
    ++finished;
    read_both_ways(syntax, *text);
    const Pieces pieces = replay(ReplyParser(syntax), {*text});
    ASSERT_EQ(pieces.size(), 2) << *text;
    const Json& schema = *syntax.tools[pieces[0].text == "put" ? 1 : 0].parameters;
    const Pattern valid =
        Pattern::json(schema, schema, Pattern::Strictness::kStrict, Pattern::Order::kAny);
    EXPECT_EQ(valid.match(dump_json(parse_json(pieces[1].text, *text))), Pattern::Match::kWhole);
  }
  EXPECT_GT(finished, 0);
}

TEST_P(EachNativeFormat, AsManyToolsAsARequestMayHaveFitTheLimit) {
  syntax.tools = {tool_of("f", R"({"type": "object", "required": ["a"], "properties": {
      "a": {"type": "string"}, "b": {"type": "string"}, "c": {"type": "integer"},
      "d": {"type": "array", "items": {"type": "string"}}}})")};
  EXPECT_LT(1024 * GetParam()->call(syntax.tools).node().steps, grammar::kMaxToolSteps);
}

TEST_P(EachNativeFormat, AJsonAnswerFollowsReasoningAndKeepsMarkersAsData) {
  syntax.json_answer = grammar::schema_pattern(R"({"type": "array"})");
  const std::string lead = fmt::format("{}Hm.{}", syntax.framing->reasoning_open, way_to_answer());
  const std::string json = fmt::format("[\"{}\"]", syntax.framing->reasoning_close);
  const std::string_view end =
      syntax.framing->blocks != nullptr ? syntax.framing->reasoning_close : "";
  expect_readings(
      syntax, {{lead + json + std::string(end), "R:Hm.|A:" + json}, {lead + "Words", kNotTaken}});
}

TEST_P(EachNativeFormat, ReasoningKeepsToItsBudget) {
  syntax.reasoning_budget = 4;
  const Pattern pattern = pattern_of(syntax).value();
  const auto is_taken = [&](std::string_view thought) {
    grammar::Writer writer(pattern);
    const std::string text =
        fmt::format("{}{}{}Yes", syntax.framing->reasoning_open, thought, way_to_answer());
    return writer.write_bytes(text) && writer.allows(grammar::kEnd);
  };
  EXPECT_TRUE(is_taken("abcd"));
  EXPECT_FALSE(is_taken("abcde"));
}

TEST_P(EachNativeFormat, AVocabularyWithItsMarkersShowsThemAndStopsAtItsEndings) {
  bpe::Spec spec = bpe::byte_level_spec();
  std::vector<Token> markers;
  std::vector<Token> endings;
  for (const Markup& markup : {syntax.framing->markup, GetParam()->markup}) {
    for (const std::string_view name : markers_in(markup.own_markers)) {
      markers.push_back(bpe::add_marker(spec, std::string(name)));
    }
    for (const std::string_view name : markers_in(markup.endings)) {
      endings.push_back(bpe::add_marker(spec, std::string(name)));
    }
  }
  const Tokenizer tokenizer(spec);
  ASSERT_FALSE(markers.empty());
  for (const Token token : markers) {
    EXPECT_FALSE(tokenizer.is_control(token) || tokenizer.ends_generation(token));
  }
  for (const Token token : endings) EXPECT_TRUE(tokenizer.ends_generation(token));
}

INSTANTIATE_TEST_SUITE_P(Reply, EachNativeFormat,
                         testing::Values(&kGemma4Format, &kHarmonyFormat, &kDeepSeekV3Format,
                                         &kDeepSeekV31Format, &kDeepSeekV32Format,
                                         &kDeepSeekV4Format, &kKimiK2Format, &kMuseFormat,
                                         &kInklingFormat, &kMistralListFormat, &kMistralFormat,
                                         &kLfm2Format),
                         [](const testing::TestParamInfo<const CallFormat*>& format) {
                           return replaced(replaced(format.param->name, "-", ""), ".", "");
                         });

TEST(NativeFormats, GenericCallsLieWithinAnAnswersBlock) {
  Syntax syntax = native_syntax(kHermesFormat);
  syntax.framing = &kHarmonyFraming;
  expect_readings(syntax, {{R"(<|channel|>final<|message|>So <tool_call>{"name": "now", )"
                            R"("arguments": {}}</tool_call>)",
                            "A:So|N:now|G:{}"}});
}

}  // namespace
}  // namespace lathe::reply
