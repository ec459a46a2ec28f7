#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <utility>

#include "base/strings.h"
#include "base/utf8.h"
#include "text/grammar/gbnf.h"

namespace lathe::grammar::gbnf {
namespace {

constexpr size_t kMaxDepth = 64;
constexpr uint32_t kMaxRepeats = 1'000'000;
constexpr std::string_view kInNames =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

// A rule goes on until the next begins, so a line may break anywhere.
class Parser {
 public:
  Parser(std::string_view source, Budget& budget)
      : source_(source), rest_(utf8::without_byte_order_mark(source)), budget_(budget) {}

  std::vector<Rule> run() {
    if (const size_t valid = utf8::well_formed_prefix(rest_); valid < rest_.size()) {
      rest_.remove_prefix(valid);
      refuse("it is not UTF-8");
    }
    rule_named("root");
    for (skip_space(); !rest_.empty();) define();
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      if (is_defined_[rule]) continue;
      if (rule == 0) fail<SchemaError>("it has no rule `root`, where a grammar starts");
      rest_ = first_uses_[rule];
      refuse(fmt::format("the rule `{}` is not defined", rules_[rule].name));
    }
    return std::move(rules_);
  }

 private:
  using Kind = Expression::Kind;

  [[noreturn]] void refuse(std::string_view why) const {
    const std::string before =
        with_plain_line_ends(source_.substr(0, source_.size() - rest_.size()));
    fail<SchemaError>("line {}: {}", 1 + std::ranges::count(before, '\n'), why);
  }

  void skip_space() {
    for (rest_ = without_leading(rest_); rest_.starts_with('#'); rest_ = without_leading(rest_)) {
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
  }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool skip_mark(std::string_view mark) {
    if (!skip(mark)) return false;
    skip_space();
    return true;
  }

  std::string_view next_name() const { return rest_.substr(0, rest_.find_first_not_of(kInNames)); }

  bool is_at_definition() {
    const std::string_view start = rest_;
    const bool is_at = !next_name().empty() && skip_mark(next_name()) && skip("::=");
    rest_ = start;
    return is_at;
  }

  uint32_t rule_named(std::string_view name) {
    const auto [entry, is_new] = numbers_.try_emplace(name, rules_.size());
    if (is_new) {
      constexpr size_t kLongestShown = 80;
      rules_.push_back({std::string(name.substr(0, kLongestShown)), {}});
      is_defined_.push_back(false);
      first_uses_.push_back(rest_);
    }
    return entry->second;
  }

  // As in llama.cpp, a later definition replaces an earlier one.
  void define() {
    if (rest_.starts_with(')')) refuse("a `)` closes nothing");
    if (!is_at_definition()) refuse("a rule must have GBNF's form, `name ::= ...`");
    const uint32_t rule = rule_named(next_name());
    skip_mark(next_name());
    skip_mark("::=");
    Expression body = choice(0);
    rules_[rule].body = std::move(body);
    is_defined_[rule] = true;
  }

  Expression choice(size_t depth) {
    Expression options{Kind::kChoice};
    do {
      budget_.spend(16);
      Expression sequence;
      while (!rest_.empty() && !contains("|)", rest_.front()) && !is_at_definition()) {
        sequence.parts.push_back(repeated(depth));
      }
      options.parts.push_back(sequence.parts.size() == 1 ? std::move(sequence.parts[0])
                                                         : std::move(sequence));
    } while (skip_mark("|"));
    return options;
  }

  Expression repeated(size_t depth) {
    Expression part = atom(depth);
    skip_space();
    for (size_t marks = 0; const std::optional<Counts> repeats = quantifier(); ++marks) {
      if (marks == 4) refuse("more than 4 marks of repetition follow one another");
      Expression repeat{Kind::kRepeat, {}, *repeats};
      repeat.parts.push_back(std::move(part));
      part = std::move(repeat);
    }
    return part;
  }

  std::optional<Counts> quantifier() {
    if (skip_mark("*")) return Counts{0, kUnbounded};
    if (skip_mark("+")) return Counts{1, kUnbounded};
    if (skip_mark("?")) return Counts{0, 1};
    if (!skip_mark("{")) return std::nullopt;
    const std::optional<uint32_t> min = count();
    const std::optional<uint32_t> max = skip_mark(",") ? count() : min;
    if ((!min && !max) || min.value_or(0) > max.value_or(kUnbounded) || !skip_mark("}")) {
      refuse("a repeat must be `{n}`, `{min,}` or `{min,max}`");
    }
    return Counts{min.value_or(0), max.value_or(kUnbounded)};
  }

  std::optional<uint32_t> count() {
    uint32_t value = kUnbounded;  // which a number out of range leaves
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    if (end == rest_.data()) return std::nullopt;
    if (value > kMaxRepeats) refuse(fmt::format("a repeat may count to {} at most", kMaxRepeats));
    rest_.remove_prefix(end - rest_.data());
    skip_space();
    return value;
  }

  Expression atom(size_t depth) {
    budget_.spend(16);
    if (skip("\"")) return text();
    if (skip("[")) return bracket();
    if (skip(".")) return {.kind = Kind::kCharacter, .characters = all_characters()};
    if (skip_mark("(")) {
      if (depth == kMaxDepth) refuse(fmt::format("it nests more than {} groups", kMaxDepth));
      Expression inner = choice(depth + 1);
      if (!skip(")")) refuse("a `(` is not closed");
      return inner;
    }
    if (contains("<!", rest_.front()))
      refuse("tokens are not supported; write their text in quotes");
    const std::string_view name = next_name();
    if (name.empty()) {
      refuse(fmt::format("`{}` is out of place; text goes between double quotes",
                         utf8::printable(rest_.substr(0, utf8::character_length(rest_)))));
    }
    Expression use{.kind = Kind::kRule, .rule = rule_named(name)};
    skip(name);
    return use;
  }

  Expression text() {
    const std::string_view start = rest_;
    Expression text{Kind::kText};
    while (!skip("\"")) {
      const char32_t code = character(start, '"');
      if (!all_characters().contains(code))
        refuse("a text holds a surrogate; use `\\U` and 8 digits");
      utf8::append(text.text, code);
    }
    return text;
  }

  Expression bracket() {
    const std::string_view start = rest_;
    const bool negated = skip("^");
    std::vector<CharSet::Range> ranges;
    while (!skip("]")) {
      const char32_t first = character(start, '[');
      const char32_t last = !rest_.starts_with("-]") && skip("-") ? character(start, '[') : first;
      if (last < first) refuse("a range runs backwards");
      ranges.push_back({first, last});
    }
    const CharSet members(std::move(ranges));
    return {.kind = Kind::kCharacter,
            .characters = (negated ? ~members : members) & all_characters()};
  }

  // Within what `opening` has opened at `start`.
  char32_t character(std::string_view start, char opening) {
    budget_.spend(1);
    const bool is_escaped = skip("\\");
    if (rest_.empty()) {
      rest_ = start;
      refuse(fmt::format("a `{}` is not closed", opening));
    }
    const auto [code, size] = utf8::first_character(rest_);
    const char letter = rest_.front();
    rest_.remove_prefix(size);
    if (!is_escaped || contains("-_", letter) || !contains(kInNames, letter)) return code;
    if (const size_t at = std::string_view("btnvfr").find(letter); at != std::string_view::npos)
      return '\b' + at;
    if (const size_t at = std::string_view("xuU").find(letter); at != std::string_view::npos)
      return hexadecimal(2U << at);
    refuse(fmt::format("`\\{}` is not a GBNF escape", letter));
  }

  char32_t hexadecimal(size_t digits) {
    uint32_t value = 0;
    const char* end =
        std::from_chars(rest_.data(), rest_.data() + std::min(digits, rest_.size()), value, 16).ptr;
    if (static_cast<size_t>(end - rest_.data()) != digits || value > kLastCharacter) {
      refuse(fmt::format("an escape needs the {} hexadecimal digits of a character", digits));
    }
    rest_.remove_prefix(digits);
    return value;
  }

  std::string_view source_;
  std::string_view rest_;
  Budget& budget_;
  std::vector<Rule> rules_;
  std::vector<bool> is_defined_;
  std::vector<std::string_view> first_uses_;  // each up to the end of the source
  std::map<std::string_view, uint32_t> numbers_;
};

}  // namespace

std::vector<Rule> parse(std::string_view source, Budget& budget) {
  budget.spend(source.size());
  return Parser(source, budget).run();
}

}  // namespace lathe::grammar::gbnf
