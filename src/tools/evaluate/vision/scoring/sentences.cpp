#include "tools/evaluate/vision/scoring/sentences.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/strings.h"

namespace lathe::vision_suite {
namespace {

using ascii::is_digit, ascii::is_letter, ascii::is_lower;

constexpr std::string_view kDigits = "0123456789";
constexpr std::array<std::string_view, 20> kSmallNumbers{
    "zero",     "one",     "two",     "three",     "four",     "five",    "six",
    "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
    "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
constexpr std::array<std::string_view, 8> kTens{"twenty", "thirty",  "forty",  "fifty",
                                                "sixty",  "seventy", "eighty", "ninety"};
constexpr std::array<std::string_view, 9> kOrdinals{"first", "second",  "third",  "fourth", "fifth",
                                                    "sixth", "seventh", "eighth", "ninth"};

bool is_gap(char c) { return c == '\0' || c == ' ' || c == '\t' || c == '\n'; }

template <class Names>
std::optional<int> place_in(const Names& names, std::string_view word) {
  const auto found = std::ranges::find(names, word);
  return found == names.end() ? std::nullopt : std::optional<int>(found - names.begin());
}

// Reads "five" or "forty-five" at `at`, and moves past it.
std::optional<int> read_below_hundred(const Sentence& sentence, size_t& at) {
  if (const auto small = place_in(kSmallNumbers, sentence[at].text)) {
    ++at;
    return small;
  }
  const auto tens = place_in(kTens, sentence[at].text);
  if (!tens) return std::nullopt;
  const int units = place_in(kSmallNumbers, sentence[++at].text).value_or(0);
  const bool has_units = units > 0 && units < 10;
  if (has_units) ++at;
  return 10 * (*tens + 2) + (has_units ? units : 0);
}

Sentence with_spelled_numbers(const Sentence& sentence) {
  Sentence result;
  for (size_t at = 0; at < sentence.size();) {
    std::optional<int> number = read_below_hundred(sentence, at);
    if (!number) {
      const Word& word = sentence[at++];
      const auto place = place_in(kOrdinals, word.text);
      result.words.push_back(place ? Word{Word::Type::kOrdinal, std::to_string(*place + 1)} : word);
      continue;
    }
    if (sentence.is(at, "hundred")) {
      size_t rest = ++at;
      if (sentence.is(rest, "and")) ++rest;
      const std::optional<int> below = read_below_hundred(sentence, rest);
      number = *number * 100 + below.value_or(0);
      if (below) at = rest;
    }
    result.words.push_back({Word::Type::kNumber, std::to_string(*number), true});
  }
  return result;
}

class SentenceSplitter {
 public:
  explicit SentenceSplitter(std::string_view text) : text_(text) {}

  std::vector<Sentence> split() {
    while (at_ < text_.size()) {
      if (is_letter(peek())) {
        read_word();
      } else if (is_digit(peek()) || (peek() == '.' && is_gap(peek(-1)) && is_digit(peek(1)))) {
        read_number();
      } else if (!skip_markup()) {
        read_mark();
      }
    }
    end_sentence();
    return std::move(sentences_);
  }

 private:
  char peek(std::ptrdiff_t offset = 0) const {
    return at_ + offset < text_.size() ? text_[at_ + offset] : '\0';
  }
  void skip(std::string_view letters) {
    at_ = std::min(text_.find_first_not_of(letters, at_), text_.size());
  }

  // A capital after a small letter starts a new word, as in a JSON key.
  void read_word() {
    const bool is_contraction = peek(-1) == '\'' && peek(-2) == 'n' && peek() == 't';
    std::string word;
    do {
      word += static_cast<char>(text_[at_++] | 0x20);
    } while (is_lower(peek()) || (is_letter(peek()) && !is_lower(peek(-1))));
    current_.words.push_back(
        {Word::Type::kText, is_contraction || word == "cannot" ? "not" : word});
  }

  void read_number() {
    const size_t begin = at_;
    skip(kDigits);
    if (peek() == '.' && is_digit(peek(1))) {
      ++at_;
      skip(kDigits);
    }
    std::string digits(text_.substr(begin, at_ - begin));
    if (peek() == 'k' && !is_letter(peek(1))) digits += "e3";
    const bool is_first = starts_line_ && current_.has_only(0, current_.size(), "-");
    // A list may run on in one line, as in "1. Red: 3 2. Green: 0".
    const bool is_next = items_in_line_ > 0 && digits == std::to_string(items_in_line_ + 1) &&
                         (current_.is(current_.size() - 1, Word::Type::kNumber) ||
                          current_.is(current_.size() - 1, ", ;"));
    if ((is_first || is_next) && contains(".)", peek()) && contains(" *", peek(1))) {
      ++at_;
      if (is_next) current_.words.push_back({Word::Type::kMark, ";"});
      if (is_next || digits == "1") ++items_in_line_;
    } else if (is_first && begin > 0 && text_[begin - 1] == '#') {
      current_.words.push_back({Word::Type::kOrdinal, digits});
    } else if (is_in_list(text_.substr(at_, 2), "st nd rd th") && !is_letter(peek(2))) {
      at_ += 2;
      current_.words.push_back({Word::Type::kOrdinal, digits});
    } else {
      current_.words.push_back(
          {Word::Type::kNumber, fmt::format("{}", std::strtod(digits.c_str(), nullptr))});
    }
  }

  // Tags such as <b> and <|begin_of_box|>, LaTeX commands, and colours such as #00ff00.
  bool skip_markup() {
    const std::string_view ahead = text_.substr(at_, 40);
    const size_t tag_end = ahead.find_first_of("> \n");
    if (peek() == '<' && !is_digit(peek(1)) && tag_end != std::string_view::npos &&
        ahead[tag_end] == '>') {
      if (is_in_list(ahead.substr(1, tag_end - 1), "br br/ /tr /li /p")) end_sentence();
      at_ += tag_end + 1;
    } else if (peek() == '#' && ahead.size() > 6 &&
               ahead.find_first_not_of("0123456789abcdefABCDEF", 1) > 6) {
      at_ += 7;
    } else if (ahead.starts_with("\\n")) {
      at_ += 2;
      end_sentence();
    } else if (peek() == '\\') {
      ++at_;
      skip("abcdefghijklmnopqrstuvwxyz");
    } else {
      return false;
    }
    return true;
  }

  void read_mark() {
    const char mark = text_[at_++];
    const bool joins_words = mark == '-' && is_letter(peek(-2)) && is_letter(peek());
    if (mark == '{' && (is_gap(peek()) || peek() == '"' || peek() == '\'')) {
      ++open_objects_;
      end_sentence();
    } else if (mark == '}' && open_objects_ > 0) {
      --open_objects_;
      end_sentence();
    } else if (mark == '\n' && open_objects_ == 0) {
      end_sentence();
      starts_line_ = true;
      items_in_line_ = 0;
    } else if (contains("<>", mark) && !contains("-=", peek(-2)) && current_.size() > 0 &&
               (is_digit(peek()) || (contains(" =", peek()) && is_digit(peek(1))))) {
      if (peek() == '=') ++at_;
      current_.words.push_back({Word::Type::kText, mark == '<' ? "below" : "above"});
    } else if (contains(".!?", mark)) {
      const bool abbreviates = current_.is(current_.size() - 1, "approx ca");
      const bool is_in_cell = starts_line_ && current_.is(0, "|");
      if (!is_letter(peek()) && !abbreviates && !is_in_cell) end_sentence();
    } else if (contains(",;:=|/+-()", mark) && !joins_words) {
      current_.words.push_back({Word::Type::kMark, std::string(1, mark == '=' ? ':' : mark)});
    }
  }

  void end_sentence() {
    const auto is_mark = [](const Word& word) { return word.type == Word::Type::kMark; };
    if (!std::ranges::all_of(current_.words, is_mark)) {
      sentences_.push_back(with_spelled_numbers(current_));
    }
    current_.words.clear();
    starts_line_ = false;
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t open_objects_ = 0;
  size_t items_in_line_ = 0;
  bool starts_line_ = true;  // the current sentence does
  Sentence current_;
  std::vector<Sentence> sentences_;
};

}  // namespace

const Word& Sentence::operator[](size_t at) const {
  static const Word nothing;
  return at < words.size() ? words[at] : nothing;
}

bool Sentence::has(size_t begin, size_t end, std::string_view list) const {
  while (begin < end && !is(begin, list)) ++begin;
  return begin < end;
}

bool Sentence::has_only(size_t begin, size_t end, std::string_view list) const {
  while (begin < end && is(begin, list)) ++begin;
  return begin >= end;
}

size_t Sentence::count_text(size_t begin, size_t end) const {
  size_t count = 0;
  for (; begin < end; ++begin) count += is(begin, Word::Type::kText) ? 1 : 0;
  return count;
}

std::vector<Sentence> split_sentences(std::string_view text) {
  return SentenceSplitter(text).split();
}

}  // namespace lathe::vision_suite
