#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/evaluate/vision/field.h"
#include "tools/evaluate/vision/scoring/sentences.h"

namespace lathe::vision_suite {

constexpr std::string_view kClauseBreaks = ", ; and but while whereas total totaling totalling";
// What follows one of these is a second answer to the same question.
constexpr std::string_view kDoubts =
    "maybe perhaps possibly probably could might actually wait sorry correction alternative "
    "alternatively rather recount";
constexpr std::string_view kTotals = "total altogether overall sum average combined";
constexpr std::string_view kShapeNouns =
    "circle circles square squares triangle triangles shape shapes ones bar";

// The value of "another" and "one more", which is never a right count.
constexpr std::string_view kOneMore = "more";

// A list of labels or a list of values, most often of one.
struct Mention {
  size_t begin = 0;
  size_t end = 0;
  std::vector<size_t> fields;
  std::vector<std::string> values;

  bool is_labels() const { return !fields.empty(); }
};

// Leaves out the numbers that answer nothing: ranges, bounds, differences, terms of a sum,
// remarks in brackets, and what is denied or only supposed.
std::vector<Mention> find_mentions(const Sentence& sentence, std::span<const Field> fields);

// As in "3 red" and "45 for Oslo".
bool leads_label(const Sentence& sentence, const Mention& values, const Mention& labels);

// Whether the value that ends at `end` goes on as in "11 circles in all".
bool is_called_total(const Sentence& sentence, size_t end);

// The form in which values are compared: in lower case, and only letters and digits.
std::string plain_name(std::string_view text);

}  // namespace lathe::vision_suite
