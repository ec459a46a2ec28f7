#include "text/grammar/text_schema.h"

#include "base/strings.h"
#include "support/support.h"
#include "text/grammar/replies.h"
#include "text/grammar/validator.h"

namespace lathe::grammar {
namespace {

Pattern text_pattern(std::string_view source, Notation notation = Notation::kGbnf) {
  const Json schema = text_schema(notation, source);
  return Pattern::json(schema, schema, Pattern::Strictness::kStrict);
}

void expect_texts(const Pattern& pattern, const std::vector<std::string>& taken,
                  const std::vector<std::string>& refused) {
  for (const std::string& text : taken) EXPECT_TRUE(takes(pattern, text)) << text;
  for (const std::string& text : refused) EXPECT_FALSE(takes(pattern, text)) << text;
}

TEST(Gbnf, ReadsEveryConstruct) {
  expect_texts(text_pattern(R"(
      # A comment, and a rule that is used before it is defined.
      root ::= (my-item_1 ",")+ ( "x" # within a group
                                | )
               [^a-c\]]? "\x41\u00e9\U0001F600\"\\\n#"{0,1}
      my-item_1 ::= [a-c日-]{ 2, 3 }
                  | "<" . ">" | "" "q"{2,})"),
               {"ab,", "日-c,<\n>,qqq,x", "aa,zAé😀\"\\\n#"},
               {"", "a,", "abca,", "ab,]", "q,", "ab,xxx", "<\xFF>,"});
}

TEST(Gbnf, FollowsRecursion) {
  const Pattern sums = text_pattern(R"x(root ::= sum
      sum ::= sum "+" term | term
      term ::= [0-9]+ | "(" sum ")" | endless
      endless ::= "!" endless)x");
  expect_texts(sums, {"12", "1+(2+(3))+4"}, {"", "1+", "(1", "1)", "()"});
  EXPECT_FALSE(Writer(sums).allows('!'));
  EXPECT_EQ(sums.match(std::string(200, '(') + "1" + std::string(200, ')')),
            Pattern::Match::kWhole);
  EXPECT_THAT(test::error_of([&] { sums.match(std::string(2000, '(')); }),
              testing::HasSubstr("nests more than 1024"));
  // A rule that ends in itself does not nest.
  EXPECT_EQ(text_pattern(R"(root ::= "a" root?)").match(std::string(3000, 'a')),
            Pattern::Match::kWhole);
}

TEST(Gbnf, CountsLongRepeats) {
  const Pattern pattern = text_pattern(R"(root ::= ("a" | "bc"){900,1000})");
  EXPECT_EQ(pattern.match(std::string(899, 'a')), Pattern::Match::kBeginning);
  EXPECT_EQ(pattern.match(std::string(999, 'a') + "bc"), Pattern::Match::kWhole);
  EXPECT_EQ(pattern.match(std::string(1001, 'a')), Pattern::Match::kNone);
}

TEST(Gbnf, TakesTextAsEditorsSaveIt) {
  for (const char* source :
       {"\xEF\xBB\xBFroot ::= a # b\r\na ::= \"a\"\r\n", "root::=a # b\ra\t::=\t\"a\" \r\r"}) {
    expect_texts(text_pattern(source), {"a"}, {"aa"});
  }
}

TEST(Gbnf, ErrorsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a ::= \"a\"", "no rule `root`"},
      {"root ::= a\r\na ::= b", "line 2: the rule `b` is not defined"},
      {"start: \"a\"", "line 1: a rule must have GBNF's form"},
      {"root ::= 'a'", "between double quotes"},
      {"root ::= \"a\nb ::= c", "line 1: a `\"` is not closed"},
      {"root ::= [a", "`[` is not closed"},
      {"root ::= (\"a\"", "`(` is not closed"},
      {"root ::= \"a\")", "closes nothing"},
      {"root ::= [\\d]", "`\\d` is not a GBNF escape"},
      {"root ::= \"\\u12\"", "4 hexadecimal digits"},
      {"root ::= [b-a]", "backwards"},
      {"root ::= \"a\"{2,1}", "a repeat must be"},
      {"root ::= \"a\"{99999999999}", "1000000 at most"},
      {"root ::= <think>", "tokens are not supported"},
      {"root ::= \"\xFF\"", "not UTF-8"},
      {"root ::= " + std::string(100, '('), "more than 64 groups"},
      {"root ::= \"a\"? b\nb ::= root \"b\" | \"c\"", "`root` is left-recursive"},
      {"root ::= \"a\" root", "`root` matches no finite text"},
      {"root ::= \"" + std::string(5'000'000, 'a') + '"', "grammar is too complex"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(test::error_of([&] { text_pattern(entry.first); }),
                testing::HasSubstr(entry.second));
  }
}

// An expression that reads the same in GBNF and as a regular expression.
std::string drawn_expression(std::mt19937& random, int depth, bool looks_ahead) {
  static const std::vector<std::string> atoms = {"[a]", "[b]", "[bc]", "[^a]", "."};
  static const std::vector<std::string> repeats = {"",  "",    "*",     "+",
                                                   "?", "{2}", "{1,2}", "{0,700}"};
  if (depth == 0) return atoms[random() % atoms.size()];
  const std::string first = drawn_expression(random, depth - 1, looks_ahead);
  const std::string second = drawn_expression(random, depth - 1, looks_ahead);
  if (looks_ahead && random() % 3 == 0) {
    const char kind = "=!"[random() % 2];
    const char* anchor = random() % 4 == 0 ? "$" : "";
    return fmt::format("(?{}{}{}){}", kind, first, anchor, second);
  }
  const char* joint = random() % 2 == 0 ? "|" : "";
  // The last repeat is too long to unroll.
  const size_t repeat = random() % (repeats.size() - (looks_ahead || depth > 1 ? 1 : 0));
  return fmt::format("({}{}{}){}", first, joint, second, repeats[repeat]);
}

TEST(TextSchemas, AgreeWithPcre) {
  std::mt19937 random(7);
  size_t matched = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const bool is_regex = trial % 2 == 0;
    const std::string source = drawn_expression(random, 2, is_regex);
    std::optional<Pattern> pattern;
    try {
      pattern =
          is_regex ? text_pattern(source, Notation::kRegex) : text_pattern("root ::= " + source);
    } catch (const SchemaError& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("no text matches")) << source;
    }
    for (int attempt = 0; attempt < 20; ++attempt) {
      std::string text;
      for (size_t count = random() % 6; count > 0; --count) text += "abc"[random() % 3];
      const bool expected =
          Validator::matches("^(" + replaced(source, "{0,700}", "*") + ")$", text);
      ASSERT_EQ(pattern && pattern->match(text) == Pattern::Match::kWhole, expected)
          << source << " " << text;
      matched += expected ? 1 : 0;
    }
  }
  EXPECT_GT(matched, 300U);
}

TEST(TextSchemas, ARegexMatchesTheWholeText) {
  expect_texts(text_pattern(R"(\Ayes|no\Z|"\d")", Notation::kRegex), {"yes", "no", "\"1\""},
               {"yess", " no"});
  expect_texts(text_pattern("[a ]{2}", Notation::kTrimmedRegex), {"a "}, {" a"});
  // Some validators take é for a \w, so it may not follow.
  expect_texts(text_pattern(R"((?!\w).)", Notation::kRegex), {"-"}, {"a", "é"});
}

}  // namespace
}  // namespace lathe::grammar
