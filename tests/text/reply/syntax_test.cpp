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
    syntax.several_calls = calls == Syntax::Calls::kOptional;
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

TEST(Syntax, AJsonAnswerThatBeginsAsACallIsHeldToTheToolsSchema) {
  Syntax syntax = syntax_with_tools(llama3_format(), Syntax::Calls::kOptional);
  syntax.tools = {tool_of("f", R"({"type": "object", "properties": {"n": {"type": "integer"}}})")};
  syntax.json_answer = Pattern::json(Json::object(), Json::object(), Pattern::Strictness::kStrict);
  EXPECT_TRUE(accepts(syntax, R"({"name": "f", "parameters": {"n": 1}})"));
  EXPECT_FALSE(accepts(syntax, R"({"name": "f", "parameters": {"n": "one"}})"));
  EXPECT_FALSE(accepts(syntax, R"({"type": "function", "name": "f", "parameters":"{"})"));
  EXPECT_TRUE(accepts(syntax, R"({"name": "g", "parameters": "{"})"));
  EXPECT_TRUE(accepts(syntax, R"({"name": "f", "parameters2": "{"})"));
  EXPECT_TRUE(accepts(syntax, R"([{"name": "f", "parameters": "{"}])"));
}

TEST_P(EachFormat, NoCallIsPossibleWhenCallsAreForbidden) {
  const Syntax syntax = syntax_with_tools(*GetParam(), Syntax::Calls::kForbidden);
  EXPECT_TRUE(accepts(syntax, "Just <tool text"));
  for (const std::string& marker : GetParam()->markers(syntax.tools)) {
    EXPECT_FALSE(accepts(syntax, "So " + marker));
  }
}

INSTANTIATE_TEST_SUITE_P(Reply, EachFormat,
                         testing::Values(&hermes_format(), &qwen3_coder_format(), &llama3_format(),
                                         &glm_format()),
                         [](const auto& format) {
                           std::string name(format.param->name);
                           std::erase(name, '-');
                           return name;
                         });

TEST(ReplySyntax, OptionalTaggedArgumentsMayComeInAnyOrder) {
  const Syntax syntax = syntax_with_tools(glm_format(), Syntax::Calls::kRequired);
  const auto call = [](const std::vector<std::pair<const char*, const char*>>& arguments) {
    std::string text = "<tool_call>put";
    for (const auto& [key, value] : arguments) {
      text += fmt::format("<arg_key>{}</arg_key><arg_value>{}</arg_value>", key, value);
    }
    return text + "</tool_call>";
  };
  EXPECT_TRUE(accepts(syntax, call({{"list", "[]"}, {"text", "a"}, {"n", "3"}, {"flag", "true"}})));
  EXPECT_FALSE(accepts(syntax, call({{"text", "a"}})));
  EXPECT_FALSE(accepts(syntax, call({{"text", "a"}, {"n", "2"}})));
}

TEST(ReplySyntax, AStrictToolIsRefusedWhatTagsCannotEnforce) {
  Syntax syntax = syntax_with_tools(glm_format(), Syntax::Calls::kRequired);
  syntax.tools = {tool_of("f", R"({"type": "object", "anyOf": [{"required": ["a"]}]})")};
  EXPECT_THAT(test::error_of([&] { pattern_of(syntax); }),
              testing::HasSubstr("the parameters of f: anyOf"));
  syntax.tools[0].strictness = Pattern::Strictness::kLoose;
  EXPECT_TRUE(
      accepts(syntax, "<tool_call>f<arg_key>a</arg_key><arg_value>b</arg_value></tool_call>"));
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

TEST(ReplySyntax, TaggedArgumentsCountOnceTowardsTheLimit) {
  Json schema = {{"type", "object"}};
  for (int i = 0; i < 1024; ++i) {
    schema["properties"][std::to_string(i)] = {{"type", "boolean"}};
    if (i % 2 == 0) schema["required"].push_back(std::to_string(i));
  }
  Syntax syntax = syntax_with_tools(glm_format(), Syntax::Calls::kRequired);
  syntax.tools = {tool_of("f", schema.dump())};
  EXPECT_NO_THROW(grammar_of(syntax));
  schema["properties"]["more"] = true;
  syntax.tools = {tool_of("f", schema.dump())};
  EXPECT_THAT(test::error_of([&] { pattern_of(syntax); }), testing::HasSubstr("1024 properties"));
}

TEST(ReplySyntax, CheckingAStrictToolCountsTowardsTheLimit) {
  Syntax syntax = syntax_with_tools(glm_format(), Syntax::Calls::kRequired);
  // No argument has this pattern, but it is compiled.
  syntax.tools = {tool_of("f", R"({"type": "object", "items": {"pattern": "a.{9}$"}})")};
  EXPECT_GT(pattern_of(syntax)->node().steps, 10'000);
}

TEST(ReplySyntax, TooManyStepsOverAllToolsAreRefused) {
  size_t total = grammar::kMaxToolSteps - 1;
  counted(literal("a"), total);
  EXPECT_THAT(test::error_of([&] { counted(literal("a"), total); }),
              testing::HasSubstr("send fewer"));
}

}  // namespace
}  // namespace lathe::reply
