#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"

namespace lathe {

// Reads JSON from front to back: as values, or piece by piece where those would be too large.
// nlohmann's own parser keeps two copies of each token, built a byte at a time, and searches an
// object for every key that it adds.
class JsonReader {
 public:
  // Both must outlive the reader. Errors begin with `source`, and `remedy` ends those of syntax.
  JsonReader(std::string_view text, std::string_view source, std::string_view remedy = "");

  // Whether the next value begins with this byte: a quote, a brace or a bracket.
  bool is_at(char opener);
  std::string_view unread() const { return text_.substr(at_); }

  Json read_value();
  std::string read_string();
  // `read_member` is given each key, and must read its value.
  template <class ReadMember>
  void read_object(ReadMember read_member) {
    for (bool more = open('{', '}'); more; more = has_more('}')) read_member(read_key());
  }
  template <class ReadItem>
  void read_array(ReadItem read_item) {
    for (bool more = open('[', ']'); more; more = has_more(']')) read_item();
  }
  // An object with the values that `read_member` returns for its keys. As in Python, a repeated key
  // keeps its first place and its last value.
  template <class ReadMember>
  Json build_object(ReadMember read_member) {
    const size_t first = members_.size();
    read_object([&](std::string key) {
      Json value = read_member(key);
      members_.emplace_back(std::move(key), std::move(value));
    });
    return take_object(first);
  }
  void expect_end();

 private:
  using Members = std::deque<std::pair<std::string, Json>>;

  void skip_space();
  bool take(char byte);
  bool open(char opener, char closer);
  bool has_more(char closer);
  std::string read_key();
  char32_t read_escape();
  char32_t read_hex();
  void read_digits();
  Json read_number();
  Json read_word();
  Json take_object(size_t start);

  [[noreturn]] void unexpected(std::string_view expected) const;
  [[noreturn]] void fail_here(std::string_view cause) const;

  std::string_view text_;
  std::string_view source_;
  std::string_view remedy_;
  size_t at_ = 0;
  size_t depth_ = 0;
  Members members_;  // of all open objects, because an object copies its values when it grows
};

// What a JSON value holds, going by its punctuation, which needs no memory.
struct JsonCounts {
  size_t items = 0;  // of the outermost object or array
  size_t values_and_keys = 0;
  size_t strings_and_objects = 0;  // but for keys
};

// Of the object or array with which `text` begins. Stops past `most` values and keys.
JsonCounts count_json(std::string_view text, size_t most = SIZE_MAX);

}  // namespace lathe
