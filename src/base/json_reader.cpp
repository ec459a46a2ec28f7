#include "base/json_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/real_number.h"
#include "base/utf8.h"

namespace lathe {
namespace {

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Skips ASCII that stands for itself in a string.
size_t skip_plain(std::string_view text, size_t at) {
  const auto is_plain = [](uint8_t byte) {
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
  };
  if (at >= text.size() || !is_plain(text[at])) return at;
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    // The first ASCII byte to gain a high bit is the first that is too small to subtract from.
    const uint64_t borrows =
        (word - kOnes * ' ') | ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes);
    const uint64_t stops = (word | borrows) & kOnes * 0x80;
    if (stops != 0) return at + std::countr_zero(stops) / 8;
  }
  while (at < text.size() && is_plain(text[at])) ++at;
  return at;
}

// Of the string that opens at `at`, or a place past the end.
size_t closing_quote(std::string_view text, size_t at) {
  at = skip_plain(text, at + 1);
  while (at < text.size() && text[at] != '"')
    at = skip_plain(text, at + (text[at] == '\\' ? 2 : 1));
  return at;
}

struct HashedKey {
  uint32_t hash;
  uint32_t place;
};

// Keeps the keys that may equal another, which is about an eighth of them if none does.
void drop_unique_hashes(std::vector<HashedKey>& keys) {
  const size_t mask = std::bit_ceil(8 * keys.size()) - 1;
  std::vector<bool> once(mask + 1);
  std::vector<bool> twice(mask + 1);
  for (const HashedKey key : keys) (once[key.hash & mask] ? twice : once)[key.hash & mask] = true;
  std::erase_if(keys, [&](HashedKey key) { return !twice[key.hash & mask]; });
}

// For each key that occurs earlier too, its place and the first one's, in the order of the text for
// any one key. It sorts, because a sender can choose keys that collide in a hash table.
template <class KeyAt>
std::vector<std::pair<size_t, size_t>> find_repeats(size_t count, KeyAt key_at) {
  constexpr size_t kQuickToSort = 64;
  std::vector<std::pair<size_t, size_t>> repeats;
  if (count < 2) return repeats;
  std::vector<HashedKey> order(count);
  for (uint32_t place = 0; place < count; ++place) {
    order[place] = {static_cast<uint32_t>(std::hash<std::string>()(key_at(place))), place};
  }
  if (count > kQuickToSort) drop_unique_hashes(order);
  std::sort(order.begin(), order.end(), [&](HashedKey a, HashedKey b) {
    if (a.hash != b.hash) return a.hash < b.hash;
    const int comparison = key_at(a.place).compare(key_at(b.place));
    return comparison != 0 ? comparison < 0 : a.place < b.place;
  });
  for (size_t first = 0, at = 1; at < order.size(); ++at) {
    if (order[at].hash == order[first].hash &&
        key_at(order[at].place) == key_at(order[first].place)) {
      repeats.emplace_back(order[at].place, order[first].place);
    } else {
      first = at;
    }
  }
  return repeats;
}

}  // namespace

JsonReader::JsonReader(std::string_view text, std::string_view source, std::string_view remedy)
    : text_(text),
      source_(source),
      remedy_(remedy),
      at_(text.starts_with("\xEF\xBB\xBF") ? 3 : 0) {}

bool JsonReader::is_at(char opener) {
  skip_space();
  return at_ < text_.size() && text_[at_] == opener;
}

Json JsonReader::read_value() {
  skip_space();
  const char first = at_ < text_.size() ? text_[at_] : '\0';
  if (first == '"') return read_string();
  if (first == '{') return build_object([this](std::string_view /*key*/) { return read_value(); });
  if (first == '-' || is_digit(first)) return read_number();
  if (first != '[') return read_word();
  Json::array_t items;
  read_array([&] { items.push_back(read_value()); });
  return items;
}

std::string JsonReader::read_string() {
  if (!is_at('"')) unexpected("a string");
  std::string result;
  for (size_t copied = ++at_;;) {
    at_ = skip_plain(text_, at_);
    if (at_ == text_.size()) unexpected("a closing quote");
    const char byte = text_[at_];
    if (byte == '"' || byte == '\\') {
      if (at_ > copied) result.append(text_.data() + copied, at_ - copied);
      ++at_;
      if (byte == '"') return result;
      utf8::append(result, read_escape());
      copied = at_;
    } else if (static_cast<uint8_t>(byte) < ' ') {
      fail_here(fmt::format("a control character in a string; write it as \\u{:04x}", int{byte}));
    } else {
      const size_t length = utf8::character_length(text_.substr(at_));
      if (length == 0) fail_here("a string that is not UTF-8");
      at_ += length;
    }
  }
}

void JsonReader::expect_end() {
  skip_space();
  if (at_ < text_.size()) unexpected("end of input");
}

void JsonReader::skip_space() {
  const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
  at_ = std::find_if_not(text_.begin() + at_, text_.end(), is_space) - text_.begin();
}

bool JsonReader::take(char byte) {
  if (at_ == text_.size() || text_[at_] != byte) return false;
  ++at_;
  return true;
}

// Returns whether the object or array holds anything.
bool JsonReader::open(char opener, char closer) {
  if (!is_at(opener)) unexpected(fmt::format("'{}'", opener));
  if (++depth_ > kMaxJsonDepth) {
    fail("{} nests JSON more than {} levels deep", source_, kMaxJsonDepth);
  }
  ++at_;
  return !is_at(closer) || has_more(closer);
}

bool JsonReader::has_more(char closer) {
  skip_space();
  if (take(',')) return true;
  if (!take(closer)) unexpected(fmt::format("',' or '{}'", closer));
  --depth_;
  return false;
}

std::string JsonReader::read_key() {
  std::string key = read_string();
  skip_space();
  if (!take(':')) unexpected("':'");
  return key;
}

char32_t JsonReader::read_escape() {
  constexpr std::string_view kLetters = "n\"\\trbf/";
  constexpr std::string_view kMeanings = "\n\"\\\t\r\b\f/";
  if (!take('u')) {
    for (size_t letter = 0; letter < kLetters.size(); ++letter) {
      if (take(kLetters[letter])) return kMeanings[letter];
    }
    unexpected(R"(one of " \ / b f n r t u after a backslash)");
  }
  const char32_t first = read_hex();
  if (first < 0xD800 || first > 0xDFFF) return first;
  if (first < 0xDC00 && text_.substr(at_).starts_with("\\u")) {
    at_ += 2;
    const char32_t second = read_hex();
    if (second >= 0xDC00 && second <= 0xDFFF) {
      return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
    }
    at_ -= 6;
  }
  // JavaScript clients send half a pair when they cut a string inside an emoji.
  return 0xFFFD;
}

char32_t JsonReader::read_hex() {
  const std::string_view digits = text_.substr(at_, 4);
  uint32_t code = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  at_ += end - digits.data();
  if (end - digits.data() < 4) unexpected("four hexadecimal digits after \\u");
  return code;
}

void JsonReader::read_digits() {
  const size_t start = at_;
  at_ = std::find_if_not(text_.begin() + at_, text_.end(), is_digit) - text_.begin();
  if (at_ == start) unexpected("a digit");
}

// A whole number that does not fit 64 bits becomes a real one.
Json JsonReader::read_number() {
  const size_t start = at_;
  const bool negative = take('-');
  if (!take('0')) read_digits();
  const size_t whole_end = at_;
  if (take('.')) read_digits();
  if (take('e') || take('E')) {
    if (!take('+')) take('-');
    read_digits();
  }
  const std::string_view number = text_.substr(start, at_ - start);
  const auto fits = [&](auto& value) {
    return at_ == whole_end &&
           std::from_chars(number.data(), number.data() + number.size(), value).ec == std::errc();
  };
  if (int64_t value = 0; negative && fits(value)) return value;
  if (uint64_t value = 0; !negative && fits(value)) return value;
  const std::optional<double> real = read_real(number);
  if (real && std::isfinite(*real)) return *real;
  at_ = start;
  fail_here("a number that overflows 64-bit floating point");
}

Json JsonReader::read_word() {
  const auto take_word = [&](std::string_view word) {
    const bool found = text_.substr(at_).starts_with(word);
    if (found) at_ += word.size();
    return found;
  };
  if (take_word("true")) return true;
  if (take_word("false")) return false;
  if (!take_word("null")) unexpected("a value");
  return nullptr;
}

Json JsonReader::take_object(size_t start) {
  const size_t count = members_.size() - start;
  const auto key_at = [&](size_t place) -> auto& { return members_[start + place].first; };
  for (const auto& [later, first] : find_repeats(count, key_at)) {
    members_[start + first].second =
        std::exchange(members_[start + later].second, Json::value_t::discarded);
  }
  Json::object_t object;
  object.reserve(count);
  for (auto member = members_.end() - count; member != members_.end(); ++member) {
    if (member->second.is_discarded()) continue;
    object.emplace_back(std::move(member->first), std::move(member->second));
  }
  members_.resize(start);
  return object;
}

void JsonReader::unexpected(std::string_view expected) const {
  const std::string_view rest = text_.substr(at_);
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
    fail_here("NaN and Infinity are not JSON; write a finite number or null");
  }
  if (rest.empty()) fail_here(fmt::format("unexpected end of input; expected {}", expected));
  if (rest.front() == '\0') fail_here("a zero byte; JSON must be UTF-8 text");
  const std::string_view found = rest.substr(0, std::max<size_t>(utf8::character_length(rest), 1));
  const bool is_blank = found == "\n" || found == "\r" || found == "\t";
  fail_here(fmt::format("unexpected {}; expected {}",
                        is_blank ? "white space" : "'" + utf8::printable(found) + "'", expected));
}

void JsonReader::fail_here(std::string_view cause) const {
  const std::string_view before = text_.substr(0, at_);
  const size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0
  fail("{} is not valid JSON at line {}, column {}: {}{}{}", source_,
       std::count(before.begin(), before.end(), '\n') + 1, at_ - line_start + 1, cause,
       remedy_.empty() ? "" : "; ", remedy_);
}

JsonCounts count_json(std::string_view text, size_t most) {
  JsonCounts counts;
  size_t keys = 0;
  size_t depth = 0;
  for (size_t at = 0; at < text.size() && counts.values_and_keys <= most; ++at) {
    const char byte = text[at];
    if (byte == '"') {
      ++counts.strings_and_objects;
      at = closing_quote(text, at);
    } else if (byte == ',' || byte == '[' || byte == '{') {
      depth += byte == ',' ? 0 : 1;
      counts.items += depth == 1 ? 1 : 0;
      ++counts.values_and_keys;
      counts.strings_and_objects += byte == '{' ? 1 : 0;
    } else if (byte == ':') {
      ++keys;
      ++counts.values_and_keys;
    } else if ((byte == ']' || byte == '}') && depth-- <= 1) {
      break;
    }
  }
  counts.strings_and_objects -= std::min(keys, counts.strings_and_objects);
  return counts;
}

}  // namespace lathe
