#include "text/grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "base/utf8.h"

namespace lathe::grammar {
namespace {

struct CategoryRun {
  CharSet::Range range;
  std::string_view category;
};

std::vector<CategoryRun> find_category_runs() {
  std::vector<CategoryRun> runs;
  int previous = -1;
  for (char32_t character = 0; character <= kLastCharacter; ++character) {
    const auto code = static_cast<utf8proc_int32_t>(character);
    const int category = utf8proc_category(code);
    if (std::exchange(previous, category) != category) {
      runs.push_back({{character, character}, utf8proc_category_string(code)});
    }
    runs.back().range.last = character;
  }
  return runs;
}

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges, [](Range a, Range b) { return a.first < b.first; });
  for (const Range range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().last + 1) ranges_.push_back(range);
    ranges_.back().last = std::max(ranges_.back().last, range.last);
  }
}

CharSet CharSet::of(std::u32string_view characters) {
  std::vector<Range> ranges;
  for (const char32_t character : characters) ranges.push_back({character, character});
  return CharSet(std::move(ranges));
}

CharSet CharSet::of_category(std::string_view prefix) {
  static const std::vector<CategoryRun> runs = find_category_runs();
  std::vector<Range> ranges;
  for (const CategoryRun& run : runs) {
    if (run.category.starts_with(prefix)) ranges.push_back(run.range);
  }
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  char32_t next = 0;
  for (const Range range : ranges_) {
    if (range.first > next) gaps.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) gaps.ranges_.push_back({next, kLastCharacter});
  return gaps;
}

bool CharSet::contains(char32_t character) const {
  const auto found =
      std::ranges::partition_point(ranges_, [&](Range range) { return range.last < character; });
  return found != ranges_.end() && found->first <= character;
}

const CharSet& all_characters() {
  static const CharSet all = {{0, 0xD7FF}, {0xE000, kLastCharacter}};
  return all;
}

const CharSet& plain_characters() {
  static const CharSet plain =
      all_characters() &
      ~(CharSet{{0, 0x1F}, {0x7F, 0x7F}, {0x2028, 0x2029}} | CharSet::of(U"\"\\<>"));
  return plain;
}

std::u32string characters_of(std::string_view utf8) {
  std::u32string characters;
  while (!utf8.empty()) {
    const auto [code, length] = utf8::first_character(utf8);
    characters += code;
    utf8.remove_prefix(length);
  }
  return characters;
}

}  // namespace lathe::grammar
