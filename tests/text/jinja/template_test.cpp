// The language is compared with Jinja2 in tests/e2e/test_templates.py. These tests cover what
// Jinja2 cannot say: the marks, the errors, and cases too rare to be generated.

#include <random>

#include "text/jinja/render.h"

namespace lathe::test {
namespace {

using TemplateCases = std::initializer_list<std::pair<std::string_view, std::string_view>>;

TEST(JinjaMarks, FollowTheRequestsBytesThroughEveryOperation) {
  const Json variables = parse_json(R"({"u": " é<x> ", "d": {"k\"": ["v\n", 1]}})", "the test");
  for (const auto& [expression, wanted] : TemplateCases{
           {"'[' + u + ']' ~ u ~ u", "[« é<x> »]« é<x>  é<x> »"},
           {"('ab' ~ u)[1:4]", "b« é»"},
           {"('ab' ~ u)[::-2]", "« xé»b"},
           {"(u ~ 'a') * 2", "« é<x> »a« é<x> »a"},
           {"('a' ~ u) | trim | upper", "A« É<X>»"},
           {"(u ~ 'ß').upper()", "« É<X> »SS"},
           {"('a' ~ u ~ 'b').split('x') | join('-')", "a« é<»-«> »b"},
           {"u.replace('x', 'y')", "« é<»y«> »"},
           {"'a-b' | replace('-', u[3])", "a«x»b"},
           {"u[3].join(['a', 'b'])", "a«x»b"},
           {"'(%s)' % u ~ '({})'.format(u)", "(« é<x> »)(« é<x> »)"},
           {"(u ~ '%s') | format('t')", "« é<x> »t"},
           {"'<' | safe + u", "<« é&lt;x&gt; »"},
           {"d | tojson", R"({"«k\"»": ["«v\n»", 1]})"},
           {"u | tojson(ensure_ascii=true)", R"("« \u00e9<x> »")"},
           {"[1, 2] | tojson(separators=(u[3], ':'))", "[1«x»2]"},
           {"d", R"({'«k"»': ['«v\n»', 1]})"},
           {"d | first", "«k\"»"},
           {"'a\nb' | indent(u)", "a\n« é<x> »b"},
           {"strftime_now(u)", "« é<x> »"},
       }) {
    EXPECT_EQ(rendered("{{ " + std::string(expression) + " }}", variables), wanted) << expression;
  }
  EXPECT_EQ(rendered("{% macro m(x) %}a{{ x }}{% endmacro %}"
                     "{% set y | upper %}{{ m(u) }}{% endset %}{{ y }}",
                     variables),
            "A« É<X> »");
}

TEST(JinjaLanguage, MatchesPythonInRareCorners) {
  for (const auto& [source, wanted] : TemplateCases{
           {"{{ ['string', 'null'] | upper }}", "['STRING', 'NULL']"},
           {"{{ [[1, [2]]].0.1.0 }}", "2"},
           {"{{ {'a': {'b': 1}} }}", "{'a': {'b': 1}}"},
           {"{{ {'items': 1}.items is callable }} {{ {'items': 1}['items'] }}", "True 1"},
           {"{{ 'yes' if [] | select else 'no' }}", "yes"},
           {"{{ 1e16 // 3.0 }} {{ -7 // 2 }} {{ -7 % 3 }}", "3333333333333333.0 -4 2"},
           {"\xEF\xBB\xBF{% if true %}\r\na\rb{% endif %}\r\nc\r\n", "a\nbc"},
           {"{% set n = namespace(go=1) %}{% for i in [1, 2] if n.go %}{{ i }}{% set n.go = 0 %}{% "
            "endfor %}",
            "1"},
           {"{% set n = namespace(go=1) %}{% for i in [1, 2] if n.go %}{{ i if loop }}{% set n.go "
            "= 0 %}{% endfor %}",
            "12"},
           {"{% if false %}{{ 1 | unheard_of }}{% endif %}ok", "ok"},
       }) {
    EXPECT_EQ(rendered(source), wanted) << source;
  }
}

TEST(JinjaLanguage, ALaterAssignmentHidesTheCallersVariableFromAnEarlierMacro) {
  const std::string start = "{% macro m() %}[{{ n }}]{% endmacro %}{{ m() }}";
  EXPECT_EQ(rendered(start + "{% set n = 2 %}{{ m() }}", {{"n", 1}}), "[][2]");
  EXPECT_EQ(rendered(start + "{% if 1 %}{% set n = 2 %}{% endif %}{{ m() }}", {{"n", 1}}),
            "[1][2]");
}

TEST(JinjaLanguage, ValuesThatShareABufferStayApart) {
  EXPECT_EQ(rendered("{% set a = 'x' ~ 'y' %}{% set b = a ~ 'b' %}{% set c = a ~ 'c' %}"
                     "{{ a }} {{ b }} {{ c }} {{ b ~ b }} {{ a[:1] ~ 'z' }} {{ a }}"),
            "xy xyb xyc xybxyb xz xy");
  EXPECT_EQ(rendered("{% set a = [[]] %}{% set b = a + [1] %}{{ a + [2] }}{{ b + [b] }}{{ a }}"),
            "[[], 2][[], 1, [[], 1]][[]]");
}

TEST(JinjaErrors, NameTheLineAndTheCause) {
  for (const auto& [source, wanted] : TemplateCases{
           {"\n{% include 'x' %}", "line 2: the tag 'include' is not supported"},
           {"{% call m() %}{% endcall %}", "line 1: the tag 'call' is not supported"},
           {"{% for x in y recursive %}{% endfor %}", "line 1: recursive loops are not supported"},
           {"\r\n\r\n{{ 1 | batch(2) }}", "line 3: the filter 'batch' is not supported"},
           {"{{ 'a'.zfill(3) }}", "line 1: the method 'zfill' is not supported"},
           {"{{ joiner }}", "line 1: 'joiner' is not supported"},
           {"{{ f(*x) }}", "line 1: unpacking arguments with '*' is not supported"},
           {"{{ {}.items }}", "line 1: printing a function is not supported"},
           {"{{ [].append(1) }}",
            "line 1: 'append' would change a value, which templates may not do"},
           {"{{ ''.__class__.__mro__ }}", "line 1: '__class__' is undefined"},
           {"{{ 1\n+ 'a'\n}}", "line 2: '+' does not apply to int and str"},
           {"{% macro m() %}\n{{ x.y }}{% endmacro %}\n{{ m() }}", "line 2: 'x' is undefined"},
           {"{{ 2 ** 200 }}", "line 1: an integer is too large"},
           {"\n{% if x %}\n\n", "line 2: this block has no 'endif'"},
           {"{% if x %}\n{% endfor %}", "line 2: unexpected 'endfor'"},
           {"{% break %}", "line 1: 'break' is outside a loop"},
           {"\n{{ x\n\n", "line 2: a tag has no closing '}}'"},
           {"{{ 'x }}", "line 1: a string has no closing quote"},
           {"{# x", "line 1: a comment has no closing '#}'"},
           {"\n\xFF", "line 2: the template is not UTF-8"},
           {"{{ raise_exception('No ' ~ 1) }}", "No 1"},
       }) {
    EXPECT_EQ(rendering_error(source), wanted);
  }
}

TEST(JinjaErrors, DamagedTemplatesRenderOrThrowAnError) {
  const std::string source =
      "{%- macro m(a, b='\\u00e9') %}{{ a[1:-1:2] ~ b | tojson(indent=1) }}{% endmacro +%}\n"
      "{% set n = namespace(x=[0x1, 2.5e1]) %}{# é #}{% raw %}{{{% endraw %}"
      "{% for k, v in {'a': (1, 2)}.items() if k is not none %}{{ m(v) }}{{ loop.last }}"
      "{% else %}{% set n.x %}é{% endset %}{% endfor %}{{ '%5s{:>3}'.format(1) % n.x if 1 < 2 -}}";
  std::mt19937 random(1);
  size_t survived = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = source;
    damaged.replace(random() % source.size(), random() % 4,
                    source.substr(random() % source.size(), random() % 4));
    if (round % 8 == 0) damaged.resize(random() % damaged.size());
    const std::string error = rendering_error(damaged);
    survived += error == "(nothing was thrown)" ? 1 : 0;
    EXPECT_THAT(error, testing::AnyOf("(nothing was thrown)", testing::StartsWith("line ")));
  }
  EXPECT_GT(survived, 300);
}

}  // namespace
}  // namespace lathe::test
