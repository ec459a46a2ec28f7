#include <array>

#include "support/support.h"
#include "text/grammar/call_tags.h"
#include "text/grammar/replies.h"
#include "text/grammar/validator.h"

namespace lathe::grammar {
namespace {

using testing::HasSubstr;

struct Example {
  std::string schema;
  std::vector<std::string> taken;
  std::vector<std::string> refused;
};

// clang-format off
const std::vector<Example> kExamples = {
    {"true", {"null", "-1.5e-7", R"([1, {"a": [true]}, "x"])", "{\n    \"a\": {\n        \"a\": 1\n    }\n}"},
     {"", " 1", "01", "1.", "1e999", "[1,]", R"({"a":1,})", "nul", "[" + std::string(40, ' ') + "]"}},
    {R"({"type":"object"})", {"{}", R"({"":1,"a":2,"ab":3,"é\n":4})", R"({"a":{"a":1},"b":{"a":1}})"},
     {R"({"a":1,"a":2})", R"({"a":1,"\u0061":2})", R"({"":1,"b":[],"":2})", "[]"}},
    {R"({"type":"string"})", {R"("日本語😀\ud83d\ude00\u00e9\/\"")", R"("")"},
     {"\"\n\"", R"("\x")", R"("\ud83d")", R"("\ude00")", R"("\u12")", "\"\xE6\x97\"", "\"\xC0\x80\"",
      "\"\xE0\x80\x80\"", "\"\xED\xA0\x80\"", "\"\xF0\x80\x80\x80\"", "\"\xF4\x90\x80\x80\""}},
    {R"({"type":"string","minLength":2,"maxLength":3})", {R"("日本語")", R"("\n\ud83d\ude00")", R"("ab")"},
     {R"("😀")", R"("hello")", R"("\ud83d\ude00")", R"("abc\n")"}},
    {R"({"type":"string","maxLength":2000000000})", {R"("hello")"}, {"1"}},
    {R"({"type":"string","pattern":"ab+c"})", {R"("xabbc\né")"}, {R"("ac")"}},
    {R"({"type":"string","pattern":"^(ab)+$","minLength":3,"maxLength":7})", {R"("abab")", R"("ababab")"},
     {R"("ab")", R"("abababab")"}},
    {R"({"type":"string","pattern":"x$|^y","maxLength":4})", {R"("abcx")", R"("yabc")"}, {R"("axya")"}},
    {R"({"type":"string","pattern":"^[α-ω日😀]{2}[\"\\\\\\n]\\d?$"})", {R"("α😀\"")", R"("日ω\n7")"},
     {R"("本α\n")", R"("αΩ\n")", R"("αα\t")"}},
    {R"({"type":"string","pattern":"^(?<n>\\w|-)*?\\s[^\\W\\d]\\S{1,}\\x41{\\p{Lu}.$","maxLength":12})",
     {R"("a-1 bécA{Éz")"}, {R"("a 1cA{Éz")", R"("a bcA{éz")"}},
    {R"({"type":"integer","minimum":-15,"exclusiveMaximum":1200})", {"-15", "0", "999", "1199"},
     {"-16", "1200", "9999", "1.5", "-", "1e1"}},
    {R"({"type":"integer","minimum":94.5,"maximum":105.5})", {"95", "100", "105"}, {"9", "94", "106", "10"}},
    {R"({"type":"integer","minimum":9007199254740993})", {"9007199254740993", "9223372036854775807"},
     {"9007199254740992"}},
    {R"({"type":"number","exclusiveMinimum":0.1,"maximum":0.3})", {"0.3", "0.30", "0.100001"},
     {"0.1", "0.10", "0.31", "0", "0.10000000000000000001"}},
    {R"({"type":"number","minimum":-2.5,"exclusiveMaximum":-0.001})", {"-2.5", "-1", "-0.0011"},
     {"-2.51", "-0.001", "-0", "1"}},
    {R"({"type":"number","exclusiveMinimum":0})", {"1e-5", "0.001", "12E+10"}, {"0", "0.0", "0e1", "-1"}},
    {R"({"type":["boolean","null"]})", {"true", "false", "null"}, {"0"}},
    {R"({"enum":[1,12,"a\"",null,[1,{"b":2}]]})", {"1", "12", R"("a\"")", R"([1, {"b": 2}])"},
     {"2", "[1]", R"([1,{"b":2,"c":1}])"}},
    {R"({"enum":["a","abc","bcd",3,30],"minLength":2,"pattern":"a","maximum":5})", {R"("abc")", "3"},
     {R"("a")", R"("bcd")", "30"}},
    {R"({"type":"array","prefixItems":[{"const":1},{"type":"null"}],"items":{"type":"boolean"},"minItems":1,"maxItems":3})",
     {"[1]", "[ 1 , null,true ]"}, {"[]", "[1,true]", "[1,null,true,true]"}},
    {R"({"type":"array","prefixItems":[{"const":1}],"items":false})", {"[]", "[1]"}, {"[1,1]"}},
    {R"({"type":"object","properties":{"a":{"type":"integer"},"ab":{"type":"null"},"no":false},"required":["ab"]})",
     {R"({"ab":null})", R"({"a":1,"ab":null})", R"({"ab": null, "a": 1})"},
     {"{}", R"({"ab":null,"ab":null})", R"({"ab":null,"no":1})", R"({"ab":null,"z":1})"}},
    {R"({"type":"object","properties":{"a":{"const":1},"b":false},"required":["c"],"additionalProperties":{"type":"null"}})",
     {R"({"ab":null,"c":null,"a":1})"}, {R"({"c":null,"a":null})", R"({"c":null,"b":null})", R"({"c":1})"}},
    {R"({"type":"object","properties":{"name":{"type":"string"},"kids":{"type":"array","items":{"$ref":"#"}}},"required":["name"]})",
     {R"({"name":"a","kids":[{"name":"b","kids":[]}]})"}, {R"({"name":"a","kids":[{}]})"}},
    {R"({"$ref":"#/definitions/a~1b","maximum":3,"definitions":{"a/b":{"type":"integer","minimum":2}}})",
     {"2", "3"}, {"1", "4"}},
    {R"({"allOf":[{"properties":{"a":{"minimum":1}},"required":["a"],"additionalProperties":false},
                  {"type":"object","properties":{"a":{"type":"integer","maximum":2},"b":true}}]})",
     {R"({"a":2})"}, {R"({"a":3})", R"({"a":0})", R"({"a":1,"b":1})"}},
    {R"({"type":"object","properties":{"a":{"const":1},"b":{"const":2}},"anyOf":[{"required":["a"]},{"required":["b"]}]})",
     {R"({"a":1})", R"({"b":2,"a":1})"}, {"{}"}},
    {R"({"oneOf":[{"type":"string"},{"type":"integer","maximum":0},{"type":"number","exclusiveMinimum":0}]})",
     {R"("a")", "0", "0.5"}, {"-0.5"}},
    {R"({"type":"object","oneOf":[{"properties":{"op":{"const":"leaf"}}},
                                  {"properties":{"op":{"const":"not"},"of":{"$ref":"#"}}}]})",
     {R"({"op":"not","of":{"op":"leaf"}})"}, {"{}", R"({"of":{"op":"leaf"}})"}},
    {R"({"type":"integer","unit":"kg","maxlength":{"type":"string"}})", {"7"}, {R"("7")"}},
    {R"({"type":"integer","multipleOf":5,"minimum":-7,"maximum":103})", {"-5", "0", "15", "100"}, {"1", "-10", "101", "105"}},
    {R"({"type":"number","multipleOf":0.01,"maximum":20,"minimum":0})", {"0.07", "19.99", "3", "1.50"}, {"0.075", "1e-3", "20.01"}},
    {R"({"type":"number","allOf":[{"multipleOf":0.4},{"multipleOf":1.5}],"enum":[3,6,6.4,-12]})", {"6", "-12"}, {"3", "6.4"}},
    {R"({"type":"array","items":{"type":"string"},"uniqueItems":true})", {"[]", R"(["a", "ab","", "é\n"])"},
     {R"(["a","a"])", R"(["ab","b","ab"])", R"(["a","\u0061"])", R"(["",""])", R"(["a",])"}},
    {R"({"type":"array","items":{"type":"number"},"uniqueItems":true,"maxItems":4})", {"[1,10,1.05,-1]", "[1.0,0,100]"},
     {"[1,1]", "[1,1.0]", "[1.50,1.5]", "[0,-0]", "[10,1e1]", "[1,2,3,4,5]"}},
    {R"({"type":"array","items":{"enum":["a","ab",1,null]},"uniqueItems":true,"minItems":4})", {R"(["ab",1,"a",null])"},
     {R"(["a","ab",1])", R"(["a","ab",1,1])"}},
    {R"({"type":"array","items":{"type":["string","boolean"],"pattern":"^[ab]{1,2}$"},"uniqueItems":true,"minItems":8})",
     {R"(["aa","ab",true,"a","b","ba","bb",false])"}, {R"(["aa","ab",true,"a","b","ba","bb",true])"}},
    {R"({"type":"object","propertyNames":{"enum":["a","ab"]},"additionalProperties":{"type":"integer"}})",
     {"{}", R"({"ab":1,"a":2})"}, {R"({"b":1})", R"({"a":null})", R"({"a":1,"a":2})"}},
    {R"({"type":"object","propertyNames":{"maxLength":2},"properties":{"ab":{},"abc":{}},"additionalProperties":true})",
     {R"({"ab":1,"z":2})"}, {R"({"abc":1})", R"({"xyz":1})"}},
    {R"({"type":"object","patternProperties":{"^a":{"type":"integer"},"b$":{"minimum":5}},"properties":{"aa":{"maximum":1}},
         "additionalProperties":{"type":"null"}})",
     {R"({"aa":1,"a日":0,"ab":5,"b":"x","c":null})"}, {R"({"aa":null})", R"({"ab":4})", R"({"c":1})", R"({"a":null})"}},
    {R"({"type":"object","patternProperties":{"^[ab]$":{"const":1}},"minProperties":2})", {R"({"b":1,"a":1})"},
     {R"({"a":1})", R"({"a":1,"c":1})"}},
    {R"({"type":"object","properties":{"a":{"const":1},"b":{"const":1},"c":{"const":1},"d":{"const":1}},"required":["c"],
         "minProperties":2,"maxProperties":3})",
     {R"({"c":1,"d":1})", R"({"a":1,"b":1,"c":1})"}, {R"({"c":1})", R"({"a":1,"b":1,"d":1})", R"({"a":1,"b":1,"c":1,"d":1})"}},
    {R"({"type":"string","not":{"enum":["a","ab"]}})", {R"("")", R"("abc")"}, {R"("a")", R"("ab")", R"("\u0061")"}},
    {R"({"type":["integer","boolean"],"not":{"enum":[0,1,5,true]}})", {"-1", "2", "6", "false"}, {"0", "1", "5", "true"}},
    {R"({"type":"string","not":{"pattern":"^\\w"},"maxLength":3})", {R"("-a")"}, {R"("a")", R"("é")"}},
    {R"({"type":"object","properties":{"a":{"const":1},"b":{"const":1},"no":{"not":{}}},"oneOf":[{"required":["a"]},{"required":["b"]}]})",
     {R"({"a":1})", R"({"b":1})"}, {"{}", R"({"a":1,"b":1})", R"({"a":1,"no":1})"}},
    {R"({"oneOf":[{"type":"integer","maximum":5},{"type":"integer","minimum":3}]})", {"2", "6"}, {"3", "5"}},
    {R"({"type":"object","properties":{"k":{"enum":["a","b"]},"n":{"type":"integer"}},"required":["k"],
         "if":{"properties":{"k":{"const":"a"}}},"then":{"required":["n"]},"else":{"properties":{"n":{"maximum":0}}}})",
     {R"({"k":"a","n":1})", R"({"k":"b"})", R"({"k":"b","n":0})"}, {R"({"k":"a"})", R"({"k":"b","n":1})"}},
    {R"({"type":"object","properties":{"a":{"const":1},"b":{"const":1}},"dependentRequired":{"a":["b"]}})",
     {"{}", R"({"b":1})", R"({"a":1,"b":1})"}, {R"({"a":1})"}},
    {R"({"type":"array","items":{"type":"integer"},"contains":{"const":7}})", {"[7]", "[7,1]"}, {"[]", "[1]"}},
};

const std::vector<Example> kDialectExamples = {
    {R"({"$ref":"#one","items":{"$ref":"two.json"},"$defs":{"a":{"$anchor":"one","type":"array"},"b":{"id":"two.json","const":2}}})",
     {"[2]"}, {"2", "[1]"}},
    {R"({"properties":{"a":{},"b":{}},"dependencies":{"a":["b"],"b":{"properties":{"a":{"const":1}}}}})",
     {R"({"a":1,"b":2})"}, {R"({"a":1})", R"({"a":2,"b":2})"}},
    {R"({"format":"regex"})", {R"x("^(?:[a-z0-9_-]+|\\d{2,4})\\.txt$")x"}, {R"("(a")", R"("*")", R"("[z-a]")"}},
    {R"({"format":"uri-template"})", {R"("/users/{id}{?a,b}")"}, {R"("/{")"}},
    // An option that cannot be enforced is left out, wherever in it the cause lies.
    {R"({"anyOf":[{"type":"array","items":{"pattern":"(a)\\1"}},{"type":"string","unevaluatedItems":false},{"type":"null"}]})",
     {"null"}, {"[]", R"("a")"}},
    {R"({"oneOf":[{"type":"string","pattern":"(a)\\1"},{"type":["string","null"]}]})", {"null"}, {R"("aa")"}},
    {R"({"type":"integer","nullable":true,"title":"N","x-order":1,"format":"int32"})", {"1", "null"}, {"true"}},
    {R"({"type":"integer","minimum":1,"exclusiveMinimum":true})", {"2"}, {"1"}},
    {R"({"type":"array","items":[{"const":1}],"additionalItems":{"const":2},"uniqueItems":false})", {"[1,2,2]"}, {"[1,1]"}},
    {R"({"$ref":"#/$defs/a%20b/0","$defs":{"a b":[{"const":1}]}})", {"1"}, {"2"}},
    {R"({"format":"date-time"})", {R"("2024-02-29T23:59:59.5+01:00")", R"("2000-02-29T00:00:00Z")"},
     {R"("1900-02-29T00:00:00Z")", R"("2023-04-31T00:00:00Z")", R"("2023-04-30T24:00:00Z")"}},
    {R"({"format":"duration"})", {R"("P1DT12H")"}, {R"("PT")"}},
    {R"({"format":"email","maxLength":20})", {R"("a.b+c@example.org")"}, {R"("a..b@example.org")"}},
    {R"({"format":"hostname"})", {R"("a-b.example.org")"}, {R"("-a.org")"}},
    {R"({"format":"ipv4"})", {R"("192.0.2.255")"}, {R"("192.0.2.256")"}},
    {R"({"format":"ipv6"})", {R"("2001:db8::1")", R"("::")"}, {R"("1::2::3")"}},
    {R"({"format":"uuid"})", {R"("123e4567-e89b-12d3-a456-426614174000")"}, {R"("123e4567")"}},
    {R"({"format":"uri"})", {R"("https://example.org:8080/a%20b?c=d#e")", R"("urn:a:b")"}, {R"("a b")", R"("/a")"}},
    {R"({"format":"uri-reference"})", {R"("../a?b")"}, {R"("a b")"}},
    {R"({"format":"json-pointer"})", {R"("/a~1b/0")"}, {R"("/a~2")"}},
};

const std::vector<Example> kOrderedExamples = {
    {R"({"properties":{"why":{},"answer":{}},"required":["answer","why"]})", {R"({"why":1,"answer":2})"},
     {R"({"answer":2,"why":1})"}},
    {R"({"properties":{"why":{},"answer":{},"note":{}},"required":["answer"]})",
     {R"({"why":1,"answer":2,"note":3})", R"({"answer":2})"},
     {R"({"answer":2,"why":1})", R"({"note":3,"answer":2})", R"({"why":1})"}},
    {R"({"required":["why","answer"]})", {R"({"why":1,"answer":2,"z":3})"},
     {R"({"answer":2,"why":1})", R"({"z":3,"why":1,"answer":2})"}},
    {R"({"items":{"properties":{"b":{},"a":{}}}})", {R"([{"b":1,"a":2},{"b":1},{"a":2}])"}, {R"([{"a":2,"b":1}])"}},
    {R"({"allOf":[{"$ref":"#/$defs/x"},{"properties":{"b":{}}}],"properties":{"a":{}},"$defs":{"x":{"properties":{"c":{}}}}})",
     {R"({"c":1,"b":2,"a":3})"}, {R"({"b":2,"c":1})", R"({"a":3,"b":2})"}},
    {R"({"properties":{"c":{}},"allOf":[{"properties":{"b":{}}}],"anyOf":[{"properties":{"a":{},"c":{}}}]})",
     {R"({"c":1,"b":2,"a":3})"}, {R"({"b":2,"c":1})", R"({"a":3,"b":2})"}},
};

const std::vector<Example> kSloppyExamples = {
    {R"({"properties":{"a":{"type":"array","items":{"type":"integer"},"enum":[1,2]},"b":{"enum":[1]}},"required":["a"]})",
     {R"({"a":[3],"b":1})"}, {R"({"a":["x"]})", R"({"a":1})", R"({"a":[],"b":2})", "{}"}},
    {R"({"properties":{"a":{"enum":["1"],"type":"integer","maximum":5},"no":false}})", {R"({"a":1})"},
     {R"({"a":6})", R"({"no":1})"}},
    {R"({"anyOf":[{"type":"string","const":1,"maxLength":1},{"type":"null"}]})", {R"("a")", "null"}, {R"("ab")"}},
    {R"({"items":{"$ref":"#/$defs/a"},"$defs":{"a":{"$ref":"#/$defs/b"},"b":{"type":"integer","minimum":2,"maximum":1}}})",
     {"[2]"}, {"[1]", "[null]"}},
    {R"({"type":"object","additionalProperties":false,"properties":{"a":{"const":1}},"required":["a","b"]})",
     {R"({"a":1,"b":2})"}, {R"({"a":2,"b":2})", R"({"b":2})"}},
    {R"({"type":"object","properties":{"a":{},"no":false},"required":["no",5,"a"]})", {R"({"a":1})"}, {"{}"}},
    {R"({"type":"integer","$ref":"#"})", {"1"}, {"null"}},
    {R"({"type":"string","pattern":"^a+$","format":"ipv4"})", {R"("a")"}, {R"("b")"}},
    {R"({"type":"object","unit":1,"oneOf":[{"properties":{"op":{"const":1}}},{"properties":{"op":{"const":2}}}]})",
     {R"({"op":2})"}, {"{}"}},
    {R"({"oneOf":[{"type":"string"},{"enum":["a"]},{"type":"number"},{"type":"integer"}]})", {R"("a")", R"("b")", "1"}, {"null"}},
    {R"({"properties":{"a":{},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]})", {R"({"a":1})"}, {R"({"a":1,"b":1})"}},
    {R"({"items":{"multipleOf":3,"pattern":"(a)\\1","type":"integer"},"uniqueItems":true})", {"[3,6]"}, {"[3,3]", "[4]"}},
    {R"({"patternProperties":{"(a)\\1":{}},"additionalProperties":false,"maxProperties":1})", {R"({"aa":1})"}, {R"({"aa":1,"b":1})"}},
};
// clang-format on

Pattern in_order(std::string_view schema) {
  return schema_pattern(schema, Pattern::Strictness::kStrict, Pattern::Order::kAsDeclared);
}

void expect_example(const Example& example, const Pattern& pattern) {
  SCOPED_TRACE(example.schema);
  for (const std::string& text : example.taken) EXPECT_TRUE(takes(pattern, text)) << text;
  for (const std::string& text : example.refused) EXPECT_FALSE(takes(pattern, text)) << text;
}

TEST(SchemaGrammar, MembersFollowTheSchemasOrder) {
  std::mt19937 random(5);
  for (const Example& example : kOrderedExamples) {
    const Pattern pattern = in_order(example.schema);
    expect_example(example, pattern);
    for (int attempt = 0; attempt < 4; ++attempt) {
      Writer writer(pattern);
      ASSERT_TRUE(writer.write('{'));
      EXPECT_NO_THROW(writer.improvise(random, 60));
    }
  }
}

TEST(SchemaGrammar, ALooseSchemaLosesOnlyTheKeywordsThatCannotHold) {
  for (const Example& example : kSloppyExamples) {
    expect_example(example, schema_pattern(example.schema, Pattern::Strictness::kLoose));
  }
}

TEST(SchemaGrammar, TakesValidTextsAndRefusesOthers) {
  for (const std::vector<Example>* examples : {&kExamples, &kDialectExamples}) {
    for (const Example& example : *examples)
      expect_example(example, schema_pattern(example.schema));
  }
}

TEST(SchemaGrammar, RandomRepliesMeetNoDeadEndAndValidate) {
  std::mt19937 random(1);
  for (const Example& example : kExamples) {
    SCOPED_TRACE(example.schema);
    const std::array patterns = {schema_pattern(example.schema), in_order(example.schema)};
    const Validator validator(example.schema);
    size_t finished = 0;
    for (int attempt = 0; attempt < 16; ++attempt) {
      const std::optional<std::string> text = Writer(patterns.at(attempt % 2)).improvise(random);
      if (!text) continue;
      ++finished;
      ASSERT_TRUE(validator.accepts(*text)) << *text;
    }
    if (example.schema.find("ab+c") == std::string::npos) {  // which chance seldom spells
      EXPECT_GT(finished, 0U);
    }
  }
}

TEST(SchemaGrammar, BoundsAgreeWithArithmetic) {
  std::mt19937 random(2);
  const auto hundredths = [&] { return static_cast<int>(random() % 4001) - 2000; };
  for (int trial = 0; trial < 40; ++trial) {
    const int low = hundredths();
    const int high = low + 2 + std::abs(hundredths()) / (trial % 2 == 0 ? 1 : 100);
    const Pattern pattern = schema_pattern(
        fmt::format(R"({{"exclusiveMinimum":{},"maximum":{}}})", low / 100.0, high / 100.0));
    for (const int value : {low - 1, low, low + 1, high, high + 1, hundredths()}) {
      const std::string text = fmt::format("{}", value / 100.0);
      EXPECT_EQ(takes(pattern, text), low < value && value <= high)
          << low << " " << high << " " << text;
    }
  }
}

TEST(SchemaGrammar, NestingIsBoundedAndAmbiguityDoesNotMultiply) {
  const Pattern pattern = schema_pattern(R"({"anyOf":[{"type":"array","items":{"$ref":"#"}},
      {"type":"array","items":{"$ref":"#"},"maxItems":5}]})");
  Writer writer(pattern);
  ASSERT_TRUE(writer.write_bytes(std::string(64, '[')));
  EXPECT_FALSE(writer.allows('['));
  EXPECT_TRUE(writer.write_bytes(std::string(64, ']')) && writer.allows(kEnd));
}

TEST(SchemaGrammar, RemembersKeysAndLengthsThroughALongReply) {
  Writer writer(schema_pattern(R"({"additionalProperties":{"maxLength":300}})"));
  ASSERT_TRUE(writer.write_bytes("{"));
  for (int key = 0; key < 60; ++key)
    ASSERT_TRUE(writer.write_bytes(fmt::format(R"("{}":0,)", key)));
  ASSERT_TRUE(writer.write_bytes(R"("a":")" + std::string(300, 'x')));
  EXPECT_FALSE(writer.allows('x'));
  ASSERT_TRUE(writer.write_bytes(R"(","7)"));
  EXPECT_FALSE(writer.allows('"'));
}

TEST(SchemaGrammar, AsksForARequiredKeyAfterEightOthers) {
  Writer writer(schema_pattern(R"({"required":["r"]})"));
  ASSERT_TRUE(writer.write_bytes(R"({"1":0,"2":0,"3":0,"4":0,"5":0,"6":0,"7":0,"8":0,")"));
  EXPECT_EQ(writer.allowed(), std::vector<Token>{'r'});
  EXPECT_TRUE(writer.write_bytes(R"(r":0,"9":0})"));
}

TEST(SchemaErrors, StrictNamesTheKeywordThatLooseIgnores) {
  for (const std::string keyword :
       {R"("multipleOf":0)", R"("not":1)", R"("unevaluatedItems":false)", R"("maxContains":1)",
        R"("uniqueItems":true,"items":{"type":"object"})", R"("patternProperties":{"(a)\\1":{}})",
        R"("minLength":-1)", R"("type":"int")", R"("required":true)", R"("enum":[])",
        R"("$ref":"#/nowhere")", R"("$ref":"other.json")",
        R"("oneOf":[{"type":"number"},{"type":"integer"}])", R"x("pattern":"(?<=a)")x",
        R"("pattern":"(a)\\1")", R"("pattern":"[a")", R"("pattern":"a**")",
        R"("pattern":"a.{40}$")", R"("pattern":"((){9999}){9999}")"}) {
    const std::string schema =
        fmt::format(R"({{"properties":{{"a":{{"items":{{{}}}}}}}}})", keyword);
    const std::string name = keyword.substr(1, keyword.find('"', 1) - 1);
    EXPECT_THAT(test::error_of([&] { schema_pattern(schema); }),
                HasSubstr(fmt::format("`{}` at #/properties/a/items: ", name)));
    EXPECT_TRUE(takes(schema_pattern(schema, Pattern::Strictness::kLoose), R"({"a":[3]})"))
        << keyword;
  }
}

TEST(SchemaErrors, StrictRefusesWhatNothingSatisfies) {
  for (
      const char* schema :
      {"false", R"({"type":"integer","minimum":1.2,"maximum":1.8})",
       R"({"type":"string","minLength":2,"maxLength":1})", R"({"type":"string","enum":[1]})",
       R"({"type":"string","pattern":"^(aa)+$","minLength":3,"maxLength":3})",
       R"({"type":"array","items":false,"minItems":1})",
       R"({"type":"integer","minimum":1,"maximum":6,"multipleOf":7})",
       R"({"type":"array","items":{"type":"integer","minimum":1,"maximum":3},"uniqueItems":true,"minItems":4})",
       R"({"type":"object","propertyNames":{"enum":["a"]},"minProperties":2})",
       R"({"type":"object","required":["a"],"additionalProperties":false})",
       R"({"type":"object","required":["a"],"properties":{"a":{"$ref":"#"}}})"}) {
    EXPECT_THAT(test::error_of([&] { schema_pattern(schema); }), HasSubstr("no value")) << schema;
    if (schema[0] != '{') continue;
    EXPECT_NO_THROW(schema_pattern(schema, Pattern::Strictness::kLoose)) << schema;
  }
  EXPECT_THAT(test::error_of([] { schema_pattern(R"({"anyOf":[{"type":"null"},{"$ref":"#"}]})"); }),
              HasSubstr("`$ref` at #: it leads back"));
}

std::string repeat(int count, const std::string& text) {
  std::string list;
  for (int at = 0; at < count; ++at) {
    list += (at == 0 ? "" : ",") + fmt::format(fmt::runtime(text), at, at + 1);
  }
  return list;
}

TEST(SchemaErrors, RefusesPastTheLimits) {
  const auto error_for = [](const std::string& schema) {
    return test::error_of([&] { schema_pattern(schema); });
  };
  EXPECT_THAT(error_for(R"({"allOf":[)" +
                        repeat(30, R"({{"anyOf":[{{"minimum":{0}}},{{"maximum":{0}}}]}})") + "]}"),
              HasSubstr("more than 4096 alternatives"));
  EXPECT_THAT(error_for(R"({"$ref":"#/$defs/0","$defs":{"200":{},)" +
                        repeat(200, R"("{0}":{{"$ref":"#/$defs/{1}"}})") + "}}"),
              HasSubstr("more than 128 references"));
  EXPECT_THAT(error_for(R"({"prefixItems":[)" + repeat(50'001, "true") + "]}"),
              HasSubstr("more than 50000 parts"));
  EXPECT_THAT(error_for(R"({"pattern":")" + std::string(100, '(') + R"("})"),
              HasSubstr("more than 64 groups"));
}

TEST(SchemaGrammar, HandlesAHundredLargeTools) {
  const std::string schema = R"({"properties":{)" +
                             repeat(30, R"("p{0}":{{"type":"string","maxLength":10000{0}}})") +
                             "}}";
  std::vector<Pattern> tools;
  tools.reserve(100);
  for (int tool = 0; tool < 100; ++tool) {
    tools.push_back(
        Pattern::sequence({Pattern::literal(fmt::format("f{}", tool)), schema_pattern(schema)}));
  }
  EXPECT_TRUE(takes(Pattern::choice(tools), R"(f99{"p29":"a","p3":""})"));
}

// Each is short, and would take time or memory in proportion to the product of two of its sizes.
TEST(SchemaErrors, CountsWorkThatMultiplies) {
  const std::string long_text(400'000, 'a');
  for (const std::string& schema : {
           R"({"allOf":[)" + repeat(1000, R"({{"additionalProperties":true}})") +
               R"(,{"properties":{)" + repeat(9000, R"("{0}":true)") + "}}]}",
           R"({"prefixItems":[)" + repeat(5000, "true") + R"(],"not":{"items":{"type":"null"}}})",
           R"({"properties":{")" + long_text + R"(":{}},"patternProperties":{)" +
               repeat(100, R"("{0}":true)") + "}}",
           R"({"oneOf":[{"const":")" + long_text + R"("},)" +
               repeat(400, R"({{"type":"integer","minimum":{0},"maximum":{0}}})") + "]}",
       }) {
    EXPECT_THAT(test::error_of([&] { schema_pattern(schema); }), HasSubstr("too complex"));
  }
}

// Comparing each pair of these would pass the limit on steps.
TEST(SchemaGrammar, TakesAOneOfOfThousandsThatConstantsTellApart) {
  const std::string tagged =
      R"({{"type":"object","required":["k"],"properties":{{"k":{{"const":{0}}}}}}})";
  EXPECT_NO_THROW(schema_pattern(R"({"oneOf":[)" + repeat(2000, tagged) + "]}"));
  const Pattern twice =
      schema_pattern(R"({"oneOf":[)" + repeat(3, tagged) + "," + repeat(1, tagged) + "]}");
  EXPECT_TRUE(takes(twice, R"({"k":1})"));
  EXPECT_FALSE(takes(twice, R"({"k":0})"));
}

TEST(SchemaGrammar, ALooseSchemaPastALimitKeepsItsOutline) {
  const std::string vast =
      R"({"allOf":[)" + repeat(30, R"({{"anyOf":[{{"minimum":{0}}},{{"maximum":{0}}}]}})") + "]}";
  const Pattern pattern = schema_pattern(
      R"({"type":"object","required":["b"],"properties":{"b":{"type":"null"},"a":)" + vast + "}}",
      Pattern::Strictness::kLoose);
  EXPECT_TRUE(takes(pattern, R"({"a":1,"b":null})"));
  EXPECT_FALSE(takes(pattern, R"({"a":1})") || takes(pattern, R"({"b":1})"));
}

TEST(SchemaGrammar, NeverBeginsAnItemOrKeyThatCouldOnlyRepeat) {
  Writer items(schema_pattern(R"({"items":{"enum":["ab","ac"]},"uniqueItems":true})"));
  ASSERT_TRUE(items.write_bytes(R"(["ab","a)"));
  EXPECT_EQ(items.allowed(), std::vector<Token>{'c'});
  ASSERT_TRUE(items.write_bytes(R"(c")"));
  EXPECT_FALSE(items.allows(','));

  Writer strings(schema_pattern(R"({"items":{"pattern":"^[ab]{1,2}$"},"uniqueItems":true})"));
  ASSERT_TRUE(strings.write_bytes(R"(["a","aa","ab",")"));
  EXPECT_EQ(strings.allowed(), std::vector<Token>{'b'});

  Writer keys(schema_pattern(R"({"propertyNames":{"pattern":"^a[bc]$"}})"));
  ASSERT_TRUE(keys.write_bytes(R"({"ab":1,"a)"));
  EXPECT_EQ(keys.allowed(), std::vector<Token>{'c'});
  ASSERT_TRUE(keys.write_bytes(R"(c":1)"));
  EXPECT_FALSE(keys.allows(','));
}

TEST(SchemaGrammar, EveryNotationOfCallsEnforcesTheSameKeywords) {
  const Json schema = parse_json(
      R"({"type":"object","minProperties":2,"patternProperties":{"^x":{"type":"integer","multipleOf":2}},
      "properties":{"s":{"type":"array","items":{"type":"string"},"uniqueItems":true}}})",
      "the schema");
  const Pattern bare = Pattern::bare_key_json(schema, Pattern::Strictness::kStrict, "<q>");
  EXPECT_TRUE(takes(bare, "{x1:2,s:[<q>a<q>,<q>a<<q>]}"));
  for (const char* text : {"{x1:2,s:[<q>a<q>,<q>a<q>]}", "{x1:3,s:[]}", "{y:2,s:[]}", "{s:[]}"}) {
    EXPECT_FALSE(takes(bare, text)) << text;
  }
  const TaggedTexts texts({"", "<k>", ">", "", "</p>", "", "</c>"});
  const Pattern tagged = Pattern::tagged_arguments(schema, Pattern::Strictness::kStrict, texts);
  EXPECT_TRUE(takes(tagged, R"(<k>x>2</p><k>s>["a","b"]</p>)"));
  for (const char* text :
       {R"(<k>x>2</p><k>s>["a","a"]</p>)", "<k>x>3</p><k>s>[]</p>", "<k>x>2</p>"}) {
    EXPECT_FALSE(takes(tagged, text)) << text;
  }
}

}  // namespace
}  // namespace lathe::grammar
