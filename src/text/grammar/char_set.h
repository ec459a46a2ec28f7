#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace lathe::grammar {

constexpr char32_t kLastCharacter = 0x10FFFF;

// A set of code points.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;
  };

  CharSet() = default;
  CharSet(std::initializer_list<Range> ranges) : CharSet(std::vector<Range>(ranges)) {}
  explicit CharSet(std::vector<Range> ranges);  // in any order, and may overlap
  static CharSet of(std::u32string_view characters);
  // Those of the Unicode general categories whose names start with `prefix`, such as "L" or "Nd".
  static CharSet of_category(std::string_view prefix);

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  CharSet operator~() const;

  bool contains(char32_t character) const;
  const std::vector<Range>& ranges() const { return ranges_; }  // ascending, with gaps between

 private:
  std::vector<Range> ranges_;
};

// All but the surrogates.
const CharSet& all_characters();
// What most tokens are made of, and what neither ends a string nor completes a usual marker.
const CharSet& plain_characters();

std::u32string characters_of(std::string_view utf8);

}  // namespace lathe::grammar
