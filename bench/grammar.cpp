// What a grammar adds to each token of a reply. Every reply starts with empty caches, as in a
// server. Usage: grammar_bench [MODEL], where MODEL lends its tokenizer in place of a made-up one
// of 128K.
#include "text/grammar/grammar.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "formats/checkpoint.h"
#include "text/bpe/specs.h"
#include "text/grammar/text_schema.h"
#include "text/grammar/token_index.h"

namespace lathe {
namespace {

constexpr const char* kProse =
    "The harbour was quiet that morning, and the ferry left on time. Most of its passengers stayed "
    "below, reading or asleep, while a few stood at the rail and watched the town shrink behind "
    "them. By noon the wind had turned, and the captain took the longer way around the island.";

constexpr const char* kRecordSchema = R"({"type": "object", "required": ["name"], "properties": {
  "name": {"type": "string", "maxLength": 40}, "age": {"type": "integer", "minimum": 0, "maximum": 150},
  "email": {"type": "string", "format": "email"}, "joined": {"type": "string", "format": "date-time"},
  "role": {"enum": ["admin", "member", "guest"]}, "score": {"type": "number"},
  "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 8}}})";

constexpr const char* kRecord = R"({
  "name": "Ada Lindqvist",
  "age": 37,
  "email": "ada@example.org",
  "joined": "2024-03-09T08:15:00Z",
  "role": "member",
  "score": 8412.75,
  "tags": ["sailing", "chess", "old maps"]
})";

Pattern json(std::string_view text) {
  const Json schema = parse_json(text, "the schema");
  return Pattern::json(schema, schema, Pattern::Strictness::kStrict);
}

constexpr const char* kJsonGrammar = R"(
  root ::= "{" gap (member ("," gap member)*)? "}"
  member ::= text ":" gap item
  item ::= (root | list | text | amount | "true" | "false" | "null") gap
  list ::= "[" gap (item ("," gap item)*)? "]"
  text ::= ["] ([^"\\\x00-\x1F] | [\\] ["\\/bfnrt])* ["]
  amount ::= "-"? [0-9]+ ("." [0-9]+)?
  gap ::= [ \n]{0,12})";

constexpr const char* kConditionalSchema = R"({"type": "object", "properties": {
  "name": {"type": "string"}, "age": {"type": "integer"}, "email": {"type": "string"},
  "joined": {"type": "string"}, "role": {"enum": ["admin", "member", "guest"]},
  "score": {"type": "number", "multipleOf": 0.01}, "tags": {"type": "array"}},
  "dependentRequired": {"score": ["age"], "joined": ["email"]},
  "if": {"properties": {"role": {"const": "admin"}}}, "then": {"required": ["email"]}})";

constexpr const char* kHobbies = R"(["sailing", "chess", "old maps", "old coins", "the harbour"])";

Pattern plain_text(grammar::Notation notation, std::string_view source) {
  const Json schema = grammar::text_schema(notation, source);
  return Pattern::json(schema, schema, Pattern::Strictness::kStrict);
}

Pattern text_or_calls(int tools) {
  std::vector<Pattern> calls;
  calls.reserve(tools);
  for (int tool = 0; tool < tools; ++tool) {
    const std::string start = fmt::format(R"({{"name": "tool_{}", "arguments": )", tool);
    calls.push_back(Pattern::sequence({Pattern::literal(start), json(kRecordSchema)}));
  }
  const Pattern call = Pattern::sequence(
      {Pattern::literal("<tool_call>"), Pattern::choice(calls), Pattern::literal("}</tool_call>")});
  return Pattern::sequence({Pattern::text_without({"<tool_call>"}), Pattern::repeated(call)});
}

struct Scenario {
  const char* name;
  Pattern pattern;
  std::string reply;
};

std::vector<Scenario> scenarios() {
  const std::string quoted = dump_json(kProse);
  return {
      {"record", json(kRecordSchema), kRecord},
      {"json_object", json(R"({"type": "object"})"), kRecord},
      {"string", json(R"({"type": "string"})"), quoted},
      {"max_length", json(R"({"maxLength": 280})"), quoted},
      {"pattern", json(R"({"pattern": "^[^<>]+$", "maxLength": 2000})"), quoted},
      {"counted_pattern", json(R"({"pattern": "^[A-Za-z,. ]{1,300}$"})"), quoted},
      {"conditions", json(kConditionalSchema), kRecord},
      {"unique_items", json(R"({"items": {"type": "string"}, "uniqueItems": true})"), kHobbies},
      {"unique_patterns", json(R"({"items": {"pattern": "^[a-z ]+$"}, "uniqueItems": true})"),
       kHobbies},
      {"key_patterns", json(R"({"patternProperties": {"^[a-z]+$": true}})"), kRecord},
      {"regex", plain_text(grammar::Notation::kRegex, R"(([A-Z][\w, ]+\. ?)+)"), kProse},
      {"gbnf_json", plain_text(grammar::Notation::kGbnf, kJsonGrammar), kRecord},
      {"gbnf_words",
       plain_text(grammar::Notation::kGbnf, R"(root ::= [a-zA-Z]+ ([,.]? " " root | "."))"),
       kProse},
      {"reasoning", Pattern::text_through("</think>", 1000), fmt::format("{}</think>", kProse)},
      {"text", text_or_calls(100), kProse},
      {"call", text_or_calls(100),
       fmt::format(R"(<tool_call>{{"name": "tool_42", "arguments": {}}}</tool_call>)", kRecord)}};
}

// Words, other scripts, digits, punctuation, spaces and parts of characters, in usual proportions.
std::set<std::string> made_up_pieces() {
  std::mt19937 random(1);
  std::set<std::string> pieces;
  const auto draw = [&](std::string_view letters, size_t width, size_t least, size_t most) {
    std::string text;
    for (size_t count = least + random() % (most - least + 1); count > 0; --count) {
      const size_t kinds = letters.size() / width;
      text += letters.substr(std::min(random() % kinds, random() % kinds) * width, width);
    }
    return text;
  };
  const auto add = [&](size_t count, const auto& make) {
    for (count += pieces.size(); pieces.size() < count;) pieces.insert(make());
  };
  add(1100, [&] { return draw("0123456789", 1, 2, 3); });
  add(300, [&] { return draw("\n\t", 1, 0, 2) + draw(" ", 1, 2, 126); });
  add(5000, [&] { return draw(" \"\n),;:.(}{'-]=>[</*\\_", 1, 2, 5); });
  add(1300, [&] {
    return draw("\xE4\xE5\xE6\xE7\xE8\xEC", 1, 1, 1) + static_cast<char>(0x80 + random() % 64) +
           draw("\x80\x9C\xB0", 1, 0, 1);
  });
  add(16000, [&] { return draw(" ", 1, 0, 1) + draw("оеаинтсрвлкмдпуяыь", 2, 1, 6); });
  add(11000, [&] { return draw("的一是不了人我在有他这中大来上国のにはをたがで", 3, 1, 4); });
  add(1500, [&] { return draw("\"<>\\", 1, 1, 1) + draw("etaoinsrhldcumfpg", 1, 1, 6); });
  add(91000, [&] {
    return draw("   ._(", 1, 0, 1) + draw("etaoinSCPAMT", 1, 1, 1) +
           draw("etaoinsrhldcumfpgwybvk", 1, 1, 7);
  });
  return pieces;
}

Tokenizer made_up_tokenizer() {
  std::set<std::string> unique = made_up_pieces();
  // The replies' own words, so that they are cut as a trained tokenizer would cut them.
  for (const std::string_view text : {kProse, kRecord, kHobbies}) {
    for (size_t at = 0, end = 0; at < text.size(); at = end) {
      end = std::min(text.find_first_of(" \",.@-:\n", at + 1), text.size());
      if (end - at > 1) unique.emplace(text.substr(at, end - at));
    }
  }
  std::vector<std::string> pieces(unique.begin(), unique.end());
  std::shuffle(pieces.begin(), pieces.end(), std::mt19937(1));
  bpe::Spec spec = bpe::byte_level_spec();
  std::string spelling;
  for (const std::string& piece : pieces) {
    bpe::spell_bytes(piece, spelling);
    bpe::add_token(spec, spelling);
  }
  spec.eos = {bpe::add_marker(spec, "<|im_end|>")};
  return Tokenizer(spec);
}

std::vector<Token> longest_tokens(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    size_t longest = 0;
    tokens.push_back(0);
    for (Token token = 0; token < static_cast<Token>(tokenizer.size()); ++token) {
      const std::string_view piece = tokenizer.piece(token);
      if (piece.size() <= longest || !text.starts_with(piece) || tokenizer.is_control(token))
        continue;
      longest = piece.size();
      tokens.back() = token;
    }
    if (longest == 0) fail("the tokenizer cannot spell the reply");
    text.remove_prefix(longest);
  }
  return tokens;
}

void time_reply(benchmark::State& state, const Tokenizer* tokenizer, const Scenario& scenario) {
  using Clock = std::chrono::steady_clock;
  const auto compiled = std::make_shared<const Grammar>(scenario.pattern, *tokenizer);
  const std::vector<Token> tokens = longest_tokens(*tokenizer, scenario.reply);
  std::vector<float> logits(tokenizer->size());
  std::vector<double> least(tokens.size(), HUGE_VAL);  // of each token's times, to leave out noise
  while (state.KeepRunning()) {
    GrammarState reply(compiled);
    for (size_t at = 0; at < tokens.size(); ++at) {
      const Clock::time_point start = Clock::now();
      logits[tokens[at]] = 0;
      reply.mask(logits);
      if (logits[tokens[at]] != 0) return state.SkipWithError("a token of the reply was banned");
      reply.advance(tokens[at]);
      least[at] = std::min(least[at], std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  state.counters["per_token"] = benchmark::Counter(
      tokens.size(), benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert);
  state.counters["slowest_token_s"] = *std::max_element(least.begin(), least.end());
}

void time_index(benchmark::State& state, const Tokenizer* tokenizer) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(grammar::TokenIndex(*tokenizer));
}

void time_tools(benchmark::State& state) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(text_or_calls(state.range(0)));
}

}  // namespace
}  // namespace lathe

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  const lathe::Tokenizer tokenizer =
      argc > 1 ? lathe::Tokenizer(lathe::Checkpoint(argv[1])) : lathe::made_up_tokenizer();
  benchmark::AddCustomContext("vocabulary", std::to_string(tokenizer.size()));
  for (const lathe::Scenario& scenario : lathe::scenarios()) {
    benchmark::RegisterBenchmark(scenario.name, lathe::time_reply, &tokenizer, scenario);
  }
  benchmark::RegisterBenchmark("index_vocabulary", lathe::time_index, &tokenizer);
  benchmark::RegisterBenchmark("compile_tools", lathe::time_tools)->Arg(100)->Arg(1000);
  benchmark::RunSpecifiedBenchmarks();
}
