#include <random>

#include "text/grammar/budget.h"
#include "text/grammar/node.h"
#include "text/grammar/replies.h"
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

TEST(NativeFormats, NamesThatAFormatCannotWriteAreRefused) {
  for (const auto& [format, name] : {std::pair{&kGemma4Format, "a{"}, {&kMuseFormat, "user"}}) {
    Syntax syntax = native_syntax(*format);
    syntax.tools[0].name = name;
    EXPECT_THAT(test::error_of([&] { pattern_of(syntax); }), testing::HasSubstr("rename it"));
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
  syntax.several_calls = false;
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
                                         &kInklingFormat),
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
