#include "text/jinja/render.h"

namespace lathe::test {
namespace {

constexpr jinja::Limits kTightLimits{
    .steps = 200'000, .memory_bytes = 4 << 20, .text_bytes = 1 << 20};

// Sets `n.x` to `start`, applies `update` to it many times over, and prints `result`.
std::string iterated(std::string_view start, size_t count, std::string_view update,
                     std::string_view result = "1") {
  return fmt::format(
      "{{% set n = namespace(x={}) %}}{{% for i in range({}) %}}{{% set n.x = {} %}}{{% endfor %}}"
      "{{{{ {} }}}}",
      start, count, update, result);
}

TEST(JinjaLimits, DeepSyntaxIsRefused) {
  for (const char* opening : {"(", "[", "{1:", "-", "f(", "x[", "1 if 1 else ", "1 is eq x["}) {
    EXPECT_EQ(rendering_error("{{ " + times(5000, opening) + "1" + times(5000, ")") + " }}"),
              "line 1: blocks and brackets nest more than 100 deep")
        << opening;
  }
  for (const std::string& source : {times(5000, "{% if 1 %}"), times(5000, "{% set x %}"),
                                    "{% for " + times(5000, "(") + times(5000, ")") + " %}"}) {
    EXPECT_THAT(rendering_error(source), testing::HasSubstr("nest more than 100 deep"));
  }
  EXPECT_EQ(rendered("{{ " + times(99, "(") + "1" + times(99, ")") + " }}"), "1");
}

TEST(JinjaLimits, LongChainsNeedNoStack) {
  constexpr size_t kCount = 20'000;
  EXPECT_EQ(rendered("{{ 0" + times(kCount, "+1") + " }}"), "20000");
  EXPECT_EQ(rendered("{{ 'a'" + times(kCount, ".0") + times(kCount, "|e") + " }}"), "a");
  EXPECT_EQ(rendered("{{ " + times(kCount, "not ") + "1" + times(kCount, " or 0") + " }}"), "True");
  EXPECT_EQ(rendered("{% if 0 %}" + times(kCount / 4, "{%elif 0%}") + "{% else %}a{% endif %}"),
            "a");
}

TEST(JinjaLimits, RecursionIsRefused) {
  EXPECT_EQ(rendering_error("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
            "line 1: calls of macros nest more than 100 deep");
  EXPECT_EQ(rendering_error("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"),
            "line 1: calls of macros nest more than 100 deep");
  EXPECT_EQ(rendering_error("{% macro m() %}{{ " + times(90, "dict(a=") + "m()" + times(90, ")") +
                            " }}{% endmacro %}{{ m() }}"),
            "line 1: blocks, expressions and calls nest more than 1000 deep");
}

TEST(JinjaLimits, DeepValuesAreRefused) {
  for (const char* update : {"[n.x]", "{'a': n.x}", "[1] + [n.x]", "[n.x].index"}) {
    EXPECT_EQ(rendering_error(iterated("1", 100'000, update)),
              "line 1: values nest more than 200 deep")
        << update;
  }
}

TEST(JinjaLimits, NamespacesMayFormLongChainsAndCycles) {
  EXPECT_EQ(rendered(iterated("1", 30'000, "namespace(next=n.x, head=n)", "n.x.head == n")),
            "True");
}

TEST(JinjaLimits, WhatOutlivesItsBlockIsSafeToUse) {
  const std::string start = "{% set n = namespace() %}{% for i in [1, 2, 3] if i %}";
  EXPECT_EQ(rendered(start + "{% set n.x = loop %}{% endfor %}{{ n.x.length }}"), "3");
  EXPECT_THAT(rendering_error(
                  start + "{% macro m() %}{% endmacro %}{% set n.x = m %}{% endfor %}{{ n.x() }}"),
              testing::HasSubstr("after its block has ended"));
}

TEST(JinjaLimits, EndlessWorkIsRefused) {
  for (const std::string& source : {
           times(4, "{% for i in range(1000) %}") + times(4, "{% endfor %}"),
           iterated("1", 100, "[n.x, n.x]", "n.x == n.x"),
           iterated("1", 100, "(n.x, n.x)", "{n.x: 1}"),
           iterated("1", 100, "[n.x, n.x]", "n.x | tojson"),
           iterated("'a' * 100000", 1000, "n.x if 'b' not in n.x"),
           iterated("'é' * 50000", 1000, "n.x if n.x | length"),
       }) {
    EXPECT_EQ(rendering_error(source, kTightLimits),
              "line 1: rendering takes more than 200000 steps")
        << source;
  }
  EXPECT_EQ(rendering_error("{{ range(10 ** 12) }}"),
            "line 1: a range has more than 100000 numbers");
}

TEST(JinjaLimits, HugeTextsAreRefused) {
  for (const std::string& source : {
           std::string("{{ 'a' * 10 ** 30 }}"),
           std::string("{{ 'a' | indent(10 ** 12) }}"),
           std::string("{{ ('a' * 2000).replace('a', 'b' * 2000) }}"),
           std::string("{% set x = 'a' * 2000 %}{% for i in x %}{{ x }}{% endfor %}"),
           iterated("'a'", 100, "n.x ~ n.x"),
       }) {
    EXPECT_EQ(rendering_error(source, kTightLimits), "line 1: a text is longer than 1048576 bytes")
        << source;
  }
  EXPECT_EQ(rendering_error(std::string(jinja::kMaxSourceBytes + 1, 'a')),
            "line 1: the template is longer than 1048576 bytes");
}

TEST(JinjaLimits, MemoryCountsOnlyWhileItIsHeld) {
  const jinja::Limits limits{.memory_bytes = 1 << 20};
  for (const std::string& source :
       {std::string("{{ [1] * 10 ** 12 }}"), iterated("[]", 200, "n.x + ['a' * 10000]"),
        iterated("1", 100'000, "namespace(x=n.x)")}) {
    EXPECT_EQ(rendering_error(source, limits),
              "line 1: rendering needs more than 1048576 bytes of memory");
  }
  EXPECT_EQ(rendered(iterated("[]", 200, "['a' * 10000]"), Json::object(), limits), "1");
}

// Copying and searching cost steps too, so a budget in proportion to the input shows linearity.
TEST(JinjaLimits, WorkIsLinearInTheConversation) {
  constexpr size_t kMessages = 3000;
  const Json message = {{"content", times(20, "word é")}};
  const std::string source =
      "{% set n = namespace(text='', seen=[]) %}{% for m in messages if m.content %}"
      "{% set n.text = n.text + '<' + m.content | trim + '>' %}{% set n.seen = n.seen + [m] %}"
      "{{ '.' if n.text.endswith('>') and messages[loop.index:] | length >= 0 }}{% endfor %}"
      "{{ n.text | length }} {{ n.seen | length }}";
  EXPECT_EQ(rendered(source, {{"messages", Json(kMessages, message)}}, {.steps = 200 * kMessages}),
            times(kMessages, ".") + "366000 3000");
}

}  // namespace
}  // namespace lathe::test
