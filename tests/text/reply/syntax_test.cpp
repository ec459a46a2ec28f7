#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "text/bpe/specs.h"
#include "text/grammar/budget.h"
#include "text/grammar/grammar.h"
#include "text/grammar/node.h"
#include "text/reply/replay.h"

namespace lathe::reply {
namespace {

// Bytes, and the markers as single tokens. Some are control tokens, as in some vocabularies.
const Tokenizer& marker_tokenizer() {
  static const Tokenizer tokenizer = [] {
    bpe::Spec spec = bpe::byte_level_spec();
    spec.eos = {bpe::add_marker(spec, "<|im_end|>")};
    for (const char* text :
         {"<think>", "</think>", "<tool_call>", "</tool_call>", "</arg_value>"}) {
      bpe::add_marker(spec, text);
    }
    for (const char* text : {"\n</parameter>", R"({"name": "put", "parameters")", "null"}) {
      bpe::add_marker(spec, text, bpe::TokenType::kUserDefined);
    }
    return Tokenizer(spec);
  }();
  return tokenizer;
}

std::shared_ptr<const Grammar> grammar_of(const Syntax& syntax) {
  return std::make_shared<const Grammar>(pattern_of(syntax).value(), marker_tokenizer());
}

std::vector<Token> allowed_next(GrammarState& state) {
  std::vector<float> logits(marker_tokenizer().size());
  state.mask(logits);
  std::vector<Token> allowed;
  for (size_t token = 0; token < logits.size(); ++token) {
    if (std::isfinite(logits[token])) allowed.push_back(static_cast<Token>(token));
  }
  return allowed;
}

bool accepts(const Syntax& syntax, const std::string& text) {
  GrammarState state(grammar_of(syntax));
  for (const Token token : bpe::parsed(marker_tokenizer(), text + "<|im_end|>")) {
    const std::vector<Token> allowed = allowed_next(state);
    if (std::find(allowed.begin(), allowed.end(), token) == allowed.end()) return false;
    if (token != marker_tokenizer().eos()) state.advance(token);
  }
  return true;
}

// Favours markers and whatever closes a value, so that it gets somewhere and ends.
std::string random_reply(const std::shared_ptr<const Grammar>& grammar, std::mt19937& random) {
  const auto is_dull = [](Token token) {
    return token < 256 && !contains("\"]}5", std::string(1, static_cast<char>(token)));
  };
  GrammarState state(grammar);
  std::string text;
  while (true) {
    std::vector<Token> allowed = allowed_next(state);
    if (random() % 2 == 0 && !std::all_of(allowed.begin(), allowed.end(), is_dull)) {
      std::erase_if(allowed, is_dull);
    }
    const Token token = allowed.at(random() % allowed.size());
    if (token == marker_tokenizer().eos()) return text;
    state.advance(token);
    text += marker_tokenizer().piece(token);
  }
}

Syntax syntax_with_tools(const CallFormat& format, Syntax::Calls calls) {
  Syntax syntax;
  syntax.reasoning = Syntax::Reasoning::kOptional;
  syntax.format = &format;
  syntax.calls = calls;
  syntax.tools = {
      tool_of("pu", R"({"type": "object", "properties": {}, "additionalProperties": false})"),
      tool_of("put", R"({"type": "object", "additionalProperties": false,
        "required": ["text", "n"], "properties": {
          "flag": {"type": "boolean"}, "text": {"type": "string", "maxLength": 12},
          "n": {"type": "integer", "minimum": 3, "maximum": 70},
          "either": {"anyOf": [{"enum": ["5", "é"]}, {"const": 7}, {"type": "null"}]},
          "list": {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/short"}}},
        "$defs": {"short": {"type": "string", "maxLength": 3}}})")};
  return syntax;
}

bool is_valid_argument(const std::string& key, const Json& value) {
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (key == "flag") return value.is_boolean();
  if (key == "text") return value.is_string();
  if (key == "n") return value.is_number_integer() && value >= 3 && value <= 70;
  if (key == "either") return value == "5" || value == "é" || value == 7 || value.is_null();
  return key == "list" && value.is_array() && value.size() <= 2 &&
         std::all_of(value.begin(), value.end(), is_string);
}

// Returns how many there are.
size_t check_calls(const Pieces& pieces, std::set<std::string>& keys) {
  size_t calls = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].kind != ReplyPiece::Kind::kCallName) continue;
    ++calls;
    const Json arguments = parse_json(pieces.at(i + 1).text, "the arguments");
    const bool complete = arguments.contains("text") && arguments.contains("n");
    EXPECT_TRUE(pieces[i].text == "pu" ? arguments.empty() : pieces[i].text == "put" && complete);
    for (const auto& entry : arguments.items()) {
      EXPECT_TRUE(is_valid_argument(entry.key(), entry.value())) << entry.key();
      keys.insert(entry.key());
    }
  }
  return calls;
}

class EachFormat : public testing::TestWithParam<const CallFormat*> {};

TEST_P(EachFormat, RandomWalksParseIntoValidCalls) {
  std::mt19937 random(7);
  std::set<std::string> keys;
  for (const Syntax::Calls calls : {Syntax::Calls::kOptional, Syntax::Calls::kRequired}) {
    Syntax syntax = syntax_with_tools(*GetParam(), calls);
    syntax.most_calls = calls == Syntax::Calls::kOptional ? SIZE_MAX : 1;
    const auto grammar = grammar_of(syntax);
    for (int round = 0; round < 40; ++round) {
      const std::string text = random_reply(grammar, random);
      SCOPED_TRACE(text);
      const Pieces pieces = replay(ReplyParser(syntax), {text});
      EXPECT_EQ(outline(replay(ReplyParser(syntax), bytes_of(text))), outline(pieces));
      const size_t count = check_calls(pieces, keys);
      EXPECT_TRUE(calls == Syntax::Calls::kOptional || count == 1);
    }
  }
  EXPECT_EQ(keys.size(), 5);
}

TEST_P(EachFormat, WithAResponseSchemaAReplyIsCallsOrValidJson) {
  Syntax syntax = syntax_with_tools(*GetParam(), Syntax::Calls::kOptional);
  const Json schema = parse_json(R"({"enum": [{"a": 1}]})", "a schema");
  syntax.json_answer = Pattern::json(schema, schema, Pattern::Strictness::kStrict);
  const auto grammar = grammar_of(syntax);
  std::mt19937 random(3);
  std::set<std::string> keys;
  std::set<bool> called;
  for (int round = 0; round < 30; ++round) {
    const Pieces pieces = replay(ReplyParser(syntax), {random_reply(grammar, random)});
    const bool has_calls = check_calls(pieces, keys) > 0;
    called.insert(has_calls);
    if (has_calls) continue;
    EXPECT_EQ(parse_json(pieces.back().text, "the answer"), schema["enum"][0]);
  }
  EXPECT_EQ(called.size(), 2);
}

// What the parser makes of a text that the grammar takes.
std::string outcome(const Syntax& syntax, const std::string& text) {
  if (!accepts(syntax, text)) return "(refused)";
  std::string whole = outline(replay(ReplyParser(syntax), {text}));
  EXPECT_EQ(outline(replay(ReplyParser(syntax), bytes_of(text))), whole);
  return whole;
}

TEST(Syntax, AJsonAnswerThatLooksLikeALlamaCallStaysAnAnswer) {
  Syntax syntax = syntax_with_tools(kLlama3Format, Syntax::Calls::kOptional);
  syntax.tools = {tool_of("f", R"({"type": "object", "properties": {"n": {"type": "integer"}}})")};
  const auto answer_with = [&](std::string_view text) {
    const Json schema = parse_json(text, "a schema");
    syntax.json_answer = Pattern::json(schema, schema, Pattern::Strictness::kStrict);
  };
  const std::string call = R"({"name": "f", "parameters": {"n": 1}})";
  const std::string as_call = R"(N:f|G:{"n": 1})";
  answer_with("{}");
  EXPECT_EQ(outcome(syntax, call), as_call);
  for (const std::string text : {R"({"name": "f", "parameters": {"n": "one"}})",
                                 R"({"name": "f", "parameters": {"n": 1}, "more": 2})",
                                 R"({"type": "function", "name": "f", "parameters":"{"})",
                                 R"([{"name": "f", "parameters": {}}])"}) {
    EXPECT_EQ(outcome(syntax, text), "A:" + text);
  }
  answer_with(R"({"properties": {"name": {}, "parameters": {"type": "object"}}})");
  EXPECT_EQ(outcome(syntax, call), "A:" + call);
  answer_with(R"({"properties": {"name": {}, "parameters": {"type": "array"}}})");
  EXPECT_EQ(outcome(syntax, call), as_call);
  answer_with(R"({"properties": {"city": {}}})");
  EXPECT_EQ(outline(ReplyParser(syntax).add(call)), as_call) << "and it streams";
}

using Arguments = std::vector<std::pair<std::string, Json>>;

std::string call_of(const CallFormat& format, const std::string& name, const Arguments& arguments) {
  const bool coder = &format == &kQwen3CoderFormat;
  std::string members;
  std::string tagged;
  for (const auto& [key, value] : arguments) {
    members +=
        fmt::format("{}{}: {}", members.empty() ? "" : ", ", dump_json(key), dump_json(value));
    const std::string bare = value.is_string() ? value.get<std::string>() : dump_json(value);
    tagged += coder ? fmt::format("<parameter={}>\n{}\n</parameter>\n", key, bare)
                    : fmt::format("<arg_key>{}</arg_key><arg_value>{}</arg_value>", key, bare);
  }
  if (coder)
    return fmt::format("<tool_call>\n<function={}>\n{}</function>\n</tool_call>", name, tagged);
  if (&format == &kGlmFormat) return fmt::format("<tool_call>{}{}</tool_call>", name, tagged);
  if (&format == &kLlama3Format)
    return fmt::format(R"({{"name": "{}", "parameters": {{{}}}}})", name, members);
  return fmt::format(R"(<tool_call>{{"name": "{}", "arguments": {{{}}}}}</tool_call>)", name,
                     members);
}

class Calls : public EachFormat {
 protected:
  void declare(std::string_view schema) { syntax.tools = {tool_of("put", schema)}; }

  bool is_taken(const Arguments& arguments) const {
    return accepts(syntax, call_of(*GetParam(), "put", arguments));
  }

  void expect_round_trip(const Arguments& arguments) const {
    const std::string text = call_of(*GetParam(), "put", arguments);
    const std::string result = outcome(syntax, text);
    ASSERT_THAT(result, testing::StartsWith("N:put|G:")) << text;
    const Json parsed = parse_json(result.substr(result.find('{')), "the arguments");
    EXPECT_EQ(parsed.size(), arguments.size()) << text;
    for (const auto& [key, value] : arguments) EXPECT_EQ(parsed.value(key, Json()), value) << text;
  }

  Syntax syntax = syntax_with_tools(*GetParam(), Syntax::Calls::kRequired);
};

TEST_P(Calls, ArgumentsComeInAnyOrderAndOnce) {
  Arguments arguments = {{"flag", true}, {"n", 3}, {"text", "a"}};
  do {
    expect_round_trip(arguments);
  } while (std::next_permutation(arguments.begin(), arguments.end()));
  EXPECT_FALSE(is_taken({{"text", "a"}}));
  EXPECT_FALSE(is_taken({{"text", "a"}, {"n", 2}}));
  EXPECT_FALSE(is_taken({{"flag", true}, {"text", "a"}, {"flag", false}, {"n", 3}}));
  declare(R"({"type": "object", "properties": {"a": {}}, "additionalProperties": true})");
  expect_round_trip({{"ab", 1}, {"a", "x"}, {"", "y"}});
  EXPECT_FALSE(is_taken({{"ab", 1}, {"a", 2}, {"ab", 3}}));
  EXPECT_FALSE(is_taken({{"a", 1}, {"a", 2}}));
}

TEST_P(Calls, AFileMayHoldTheFormatsTags) {
  declare(
      R"({"type": "object", "required": ["path", "text"], "properties": {"path": {"type": "string"},
      "text": {"type": "string"}, "any": {}, "list": {"type": "array"}}})");
  const std::string file =
      "a\n</parameter>\nb\n</parameter>\n<parameter name=\"c\">\n</parameter>\n</config>"
      "</arg_value> d</arg_value><arg_value></tool_call><arg_key></arg_value>\n</parameter>";
  expect_round_trip({{"text", file}, {"path", "x"}, {"any", file}, {"list", Json::array({file})}});
  expect_round_trip({{"path", "x"}, {"text", "\n</parameter>\n</function>\nmore"}});
}

TEST_P(Calls, AnyTextThatIsTakenComesBackWhole) {
  declare(R"({"type": "object", "properties": {"text": {"type": "string"}}})");
  const std::vector<std::string> fragments = {"\n</parameter>",
                                              "\n</parameter>",
                                              "</arg_value>",
                                              "</arg_value>",
                                              "</function>",
                                              "</tool_call>",
                                              "<parameter",
                                              "<arg_key",
                                              "\n",
                                              " ",
                                              "<",
                                              "</",
                                              "a"};
  std::mt19937 random(11);
  size_t taken = 0;
  for (int round = 0; round < 40; ++round) {
    std::string text;
    for (int i = 0; i < 5; ++i) text += fragments[random() % fragments.size()];
    if (!is_taken({{"text", text}})) continue;
    ++taken;
    expect_round_trip({{"text", text}});
  }
  EXPECT_GT(taken, 30);
}

TEST_P(Calls, KeywordsThatTieArgumentsTogetherAreEnforced) {
  declare(R"({"type": "object", "allOf": [{"required": ["id", "kind"]}], "anyOf": [
      {"properties": {"kind": {"const": "name"}, "id": {"type": "string"}}},
      {"properties": {"kind": {"const": "row"}, "id": {"type": "integer"}}}]})");
  expect_round_trip({{"id", "5"}, {"kind", "name"}});
  expect_round_trip({{"id", 5}, {"kind", "row"}});
  EXPECT_FALSE(is_taken({{"id", "five"}, {"kind", "row"}}));
  EXPECT_FALSE(is_taken({{"kind", "row"}}));
}

TEST_P(Calls, ASloppyToolIsHeldToTheRestOfItsSchema) {
  declare(
      R"({"type": "object", "required": ["ids"], "properties": {"n": {"type": "integer", "maximum": 5, "unit": "kg"},
      "ids": {"type": "array", "items": {"type": "integer"}, "enum": [1, 2]}}})");
  EXPECT_THROW(pattern_of(syntax), SchemaError);
  syntax.tools[0].strictness = Pattern::Strictness::kLoose;
  expect_round_trip({{"ids", Json::array({1, 2})}, {"n", 5}});
  EXPECT_FALSE(is_taken({{"ids", Json::array({"a"})}}));
  EXPECT_FALSE(is_taken({{"ids", Json::array()}, {"n", 6}}));
}

TEST_P(EachFormat, NoCallIsPossibleWhenCallsAreForbidden) {
  const Syntax syntax = syntax_with_tools(*GetParam(), Syntax::Calls::kForbidden);
  EXPECT_TRUE(accepts(syntax, "Just <tool text"));
  for (const std::string& marker : GetParam()->markers(syntax.tools)) {
    EXPECT_FALSE(accepts(syntax, "So " + marker));
  }
}

auto each_format() {
  return testing::Values(&kHermesFormat, &kQwen3CoderFormat, &kLlama3Format, &kGlmFormat);
}

std::string name_of_format(const testing::TestParamInfo<const CallFormat*>& format) {
  std::string name(format.param->name);
  std::erase(name, '-');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Reply, EachFormat, each_format(), name_of_format);
INSTANTIATE_TEST_SUITE_P(Reply, Calls, each_format(), name_of_format);

TEST(ReplySyntax, ATagThatMayNotComeIsUndoneAndStaysOutOfTheString) {
  Syntax syntax = syntax_with_tools(kQwen3CoderFormat, Syntax::Calls::kRequired);
  syntax.tools = {tool_of("f", R"({"type": "object", "required": ["a", "b"],
      "properties": {"a": {"type": "string"}, "b": {"type": "string"}}})")};
  const std::string first = "<function=f>\n<parameter=a>\nx\n</parameter>\n";
  const std::string second = "<parameter=b>\ny\n</parameter>\n";
  const std::string end = "</function>\n</tool_call>";
  const std::string expected = R"(N:f|G:{"a": "x", "b": "y"})";
  EXPECT_EQ(outcome(syntax, first + "</function>\n" + second + end), expected);
  EXPECT_EQ(outcome(syntax, first + "</function>z\n</parameter>\n" + second + end), "(refused)");
  EXPECT_EQ(outcome(syntax, first + second + "<parameter=" + end), expected);
}

TEST(ReplySyntax, ReasoningKeepsToItsBudget) {
  Syntax syntax;
  syntax.reasoning = Syntax::Reasoning::kOptional;
  EXPECT_FALSE(pattern_of(syntax));
  syntax.reasoning_budget = 4;
  EXPECT_TRUE(accepts(syntax, "<think>abc</think>a long answer"));
  EXPECT_TRUE(accepts(syntax, "a long answer"));
  EXPECT_FALSE(accepts(syntax, "<think>abcdefg</think>"));
  EXPECT_FALSE(accepts(syntax, "<think>ab"));
}

TEST(ReplySyntax, AsManyTaggedToolsAsARequestMayHaveFitTheLimit) {
  Syntax syntax = syntax_with_tools(kQwen3CoderFormat, Syntax::Calls::kRequired);
  syntax.tools = {tool_of("f", R"({"type": "object", "required": ["a"], "properties": {
      "a": {"type": "string"}, "b": {"type": "string"}, "c": {"type": "integer"},
      "d": {"type": "array", "items": {"type": "string"}}}})")};
  EXPECT_LT(1024 * pattern_of_calls(syntax).node().steps, grammar::kMaxToolSteps);
}

TEST(ReplySyntax, TooManyStepsOverAllToolsAreRefused) {
  size_t total = grammar::kMaxToolSteps - 1;
  counted(literal("a"), total);
  EXPECT_THAT(test::error_of([&] { counted(literal("a"), total); }),
              testing::HasSubstr("send fewer"));
}

}  // namespace
}  // namespace lathe::reply
