#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/strings.h"
#include "text/grammar/regex.h"

namespace lathe::grammar {
namespace {

constexpr size_t kMaxGroupDepth = 64;

// ECMA-262 reads \d and \w as ASCII, while many validators read them as Unicode. A class is worked
// out in both ways, and keeps the characters on which they agree.
struct CharClass {
  CharSet ecma;
  CharSet unicode;

  CharClass operator|(const CharClass& other) const {
    return {ecma | other.ecma, unicode | other.unicode};
  }
  CharClass operator~() const { return {~ecma, ~unicode}; }
  size_t size() const { return ecma.ranges().size() + unicode.ranges().size(); }
};

CharClass class_between(char32_t first, char32_t last) {
  const CharSet set = {{first, last}};
  return {set, set};
}

// A character that is unassigned here may be a digit or a letter in a later version of Unicode.
const CharClass& digit_class() {
  static const CharClass digits = {CharSet{{'0', '9'}},
                                   CharSet::of_category("Nd") | CharSet::of_category("Cn")};
  return digits;
}

const CharClass& word_class() {
  static const CharClass word = {CharSet{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}},
                                 CharSet::of(U"_") | CharSet::of_category("L") |
                                     CharSet::of_category("N") | CharSet::of_category("Cn")};
  return word;
}

CharClass dot_class() { return {~CharSet::of(U"\n\r\u2028\u2029"), ~CharSet::of(U"\n")}; }

CharClass space_class() {
  const CharSet common = CharSet{{'\t', '\r'}, {0x2000, 0x200A}} |
                         CharSet::of(U" \u00A0\u1680\u2028\u2029\u202F\u205F\u3000");
  return {common | CharSet::of(U"\uFEFF"), common | CharSet{{0x1C, 0x1F}, {0x85, 0x85}}};
}

class RegexParser {
 public:
  RegexParser(std::u32string_view source, Budget& budget) : rest_(source), budget_(budget) {}

  Regex whole() {
    Regex regex = choice(0);
    if (!rest_.empty()) refuse("has a `)` that closes nothing");
    return regex;
  }

 private:
  [[noreturn]] static void refuse(std::string_view why) {
    fail<SchemaError>("the pattern {}", why);
  }

  bool skip(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take() {
    if (rest_.empty()) refuse("ends too soon");
    const char32_t character = rest_.front();
    rest_.remove_prefix(1);
    return character;
  }

  Regex choice(size_t depth) {
    if (depth > kMaxGroupDepth) refuse(fmt::format("nests more than {} groups", kMaxGroupDepth));
    Regex options{Regex::Kind::kChoice};
    do {
      budget_.spend(4);
      Regex& sequence = options.parts.emplace_back();
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
    } while (skip(U"|"));
    return options;
  }

  Regex repeated(Regex part) {
    const std::optional<Counts> repeats = quantifier();
    if (!repeats) return part;
    skip(U"?");  // laziness does not change what matches
    Regex repeat{Regex::Kind::kRepeat, {}, {}, *repeats};
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  std::optional<Counts> quantifier() {
    if (skip(U"*")) return Counts{0, kUnbounded};
    if (skip(U"+")) return Counts{1, kUnbounded};
    if (skip(U"?")) return Counts{0, 1};
    const std::u32string_view start = rest_;
    if (!skip(U"{")) return std::nullopt;
    const std::optional<uint32_t> min = number(10, SIZE_MAX);
    const std::optional<uint32_t> max = skip(U",") ? number(10, SIZE_MAX) : min;
    if (!skip(U"}") || rest_.size() + 2 == start.size()) {
      rest_ = start;  // a plain brace
      return std::nullopt;
    }
    if (!min || *min > max.value_or(kUnbounded)) refuse("has a malformed `{min,max}`");
    return Counts{*min, max.value_or(kUnbounded)};
  }

  // Saturates past any count or character that could be used.
  std::optional<uint32_t> number(uint32_t base, size_t most_digits) {
    std::optional<uint32_t> value;
    for (; most_digits > 0 && !rest_.empty(); --most_digits) {
      const size_t at = std::u32string_view(U"0123456789abcdefABCDEF").find(rest_.front());
      const size_t digit = at < 16 ? at : at - 6;
      if (digit >= base) break;
      value = std::min<uint32_t>(value.value_or(0) * base + digit, 1 << 24);
      take();
    }
    return value;
  }

  Regex atom(size_t depth) {
    budget_.spend(4);
    if (quantifier()) refuse("has a quantifier with nothing to repeat");
    if (skip(U"^") || skip(U"\\A")) return {Regex::Kind::kStart};
    if (skip(U"$") || skip(U"\\Z") || skip(U"\\z")) return {Regex::Kind::kEnd};
    if (skip(U"(")) return group(depth);
    std::optional<CharClass> members = skip(U"[")   ? bracket()
                                       : skip(U".") ? dot_class()
                                                    : named_class();
    if (!members) {
      const char32_t only = character();
      members = class_between(only, only);
    }
    budget_.spend(members->size());
    return {Regex::Kind::kCharacter,
            forbids_ ? members->ecma | members->unicode : members->ecma & members->unicode};
  }

  Regex group(size_t depth) {
    if (skip(U"?<=") || skip(U"?<!")) refuse("has a look-behind, which is not supported");
    if (skip(U"?=")) return {Regex::Kind::kAhead, {}, {rest_of_group(depth)}};
    if (skip(U"?!")) {
      forbids_ = !forbids_;
      Regex forbidden{Regex::Kind::kNotAhead, {}, {rest_of_group(depth)}};
      forbids_ = !forbids_;
      return forbidden;
    }
    if (skip(U"?<") || skip(U"?P<")) {
      while (!skip(U">")) take();
    } else if (skip(U"?") && !skip(U":")) {
      refuse("has flags or a special group");
    }
    return rest_of_group(depth);
  }

  Regex rest_of_group(size_t depth) {
    Regex inner = choice(depth + 1);
    if (!skip(U")")) refuse("has a `(` that is not closed");
    return inner;
  }

  CharClass bracket() {
    const bool negated = skip(U"^");
    CharClass members;
    while (!skip(U"]")) {
      const std::optional<CharClass> named = named_class();
      members = members | (named ? *named : range());
      budget_.spend(members.size());
    }
    return negated ? ~members : members;
  }

  CharClass range() {
    const char32_t first = character();
    if (rest_.starts_with(U"-]") || !skip(U"-")) return class_between(first, first);
    if (const std::optional<CharClass> named = named_class()) {
      return class_between(first, first) | class_between('-', '-') | *named;
    }
    const char32_t last = character();
    if (last < first) refuse("has a range that runs backwards");
    return class_between(first, last);
  }

  std::optional<CharClass> named_class() {
    if (skip(U"\\d")) return digit_class();
    if (skip(U"\\D")) return ~digit_class();
    if (skip(U"\\w")) return word_class();
    if (skip(U"\\W")) return ~word_class();
    if (skip(U"\\s")) return space_class();
    if (skip(U"\\S")) return ~space_class();
    if (skip(U"\\p{")) return category();
    if (skip(U"\\P{")) return ~category();
    return std::nullopt;
  }

  CharClass category() {
    std::string name;
    while (!skip(U"}")) name += static_cast<char>(std::min<char32_t>(take(), 0x7F));
    budget_.spend(1000);
    const CharSet set = CharSet::of_category(name);
    if (name.empty() || set.ranges().empty())
      refuse("has a `\\p` that is not a Unicode general category");
    return {set, set};
  }

  char32_t character() {
    if (!skip(U"\\")) return take();
    if (skip(U"x")) return hexadecimal(2);
    if (skip(U"u")) return unicode_escape();
    const char32_t letter = take();
    const size_t control = std::u32string_view(U"tnvfr").find(letter);
    if (control != std::u32string_view::npos) return '\t' + control;
    if (letter == '0' && !number(10, 1)) return 0;
    if (letter != '_' && word_class().ecma.contains(letter)) {
      refuse(fmt::format("has `\\{}`, which is not supported", static_cast<char>(letter)));
    }
    return letter;
  }

  char32_t hexadecimal(size_t digits) {
    const size_t before = rest_.size();
    const std::optional<uint32_t> value = number(16, digits);
    if (!value || before - rest_.size() != digits) refuse("has a malformed escape");
    return *value;
  }

  char32_t unicode_escape() {
    if (skip(U"{")) {
      const std::optional<uint32_t> value = number(16, 6);
      if (!value || *value > kLastCharacter || !skip(U"}")) refuse("has a malformed escape");
      return *value;
    }
    const char32_t high = hexadecimal(4);
    const std::u32string_view after_high = rest_;
    if (high >> 10 == 0xD800 >> 10 && skip(U"\\u")) {
      const char32_t low = hexadecimal(4);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
    }
    rest_ = after_high;
    return high;
  }

  std::u32string_view rest_;
  Budget& budget_;
  // What is being read must not match, so a class counts under either reading.
  bool forbids_ = false;
};

}  // namespace

Regex parse_regex(std::string_view source, Budget& budget) {
  budget.spend(source.size());
  const std::u32string characters = characters_of(source);
  return RegexParser(characters, budget).whole();
}

SchemaRegex::SchemaRegex(std::string_view source, Budget& budget)
    : matches(compile_regex(parse_regex(source, budget), budget)),
      settled(all_characters() & dot_class().ecma) {
  for (const char* name : {"\\d", "\\D", "\\w", "\\W", "\\s", "\\S"}) {
    if (contains(source, name)) settled = {{' ', '~'}};
  }
}

}  // namespace lathe::grammar
