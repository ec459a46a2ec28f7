#include "tools/evaluate/vision/scoring/tables.h"

#include <algorithm>

#include "tools/evaluate/vision/scoring/mentions.h"

namespace lathe::vision_suite {
namespace {

constexpr std::string_view kValueHeads = "count value orders total state status estimate height";
constexpr std::string_view kShareHeads = "share percent percentage";

struct Cell {
  Sentence text;
  bool has_label = false;
  bool has_value = false;

  bool has(std::string_view words) const { return text.has(0, text.size(), words); }
  bool heads_values() const {
    const bool is_share = has(kShareHeads) || text.is(0, "of");  // as in "% of total"
    return (has(kValueHeads) && !is_share) || has(kDoubts);
  }
};

using Row = std::vector<Cell>;

Row split_cells(const Sentence& sentence, std::span<const Field> fields) {
  Row row(1);
  for (const Word& word : sentence.words) {
    if (word.text == "|") {
      row.emplace_back();
    } else {
      row.back().text.words.push_back(word);
    }
  }
  for (Cell& cell : row) {
    for (const Mention& mention : find_mentions(cell.text, fields))
      (mention.is_labels() ? cell.has_label : cell.has_value) = true;
  }
  return row;
}

void append_cell(Sentence& sentence, const Cell& cell, const char* mark) {
  sentence.words.insert(sentence.words.end(), cell.text.words.begin(), cell.text.words.end());
  sentence.words.push_back({Word::Type::kMark, mark});
}

// The labels are in the head, and the first cells may name a part of the picture.
Sentence read_across(const Row& head, const Row& row) {
  Sentence sentence;
  bool has_begun = false;
  for (size_t i = 0; i < row.size(); ++i) {
    has_begun |= head[i].has_label;
    if (head[i].has_label || (!has_begun && head[i].has("row column") && !row[i].has("total"))) {
      append_cell(sentence, head[i], head[i].has_label ? ":" : ",");
      if (head[i].has_label) append_cell(sentence, row[i], ";");
    }
  }
  return sentence;
}

// The label is in the row.
Sentence read_along(const Row& head, const Row& row) {
  Sentence sentence;
  append_cell(sentence, *std::ranges::find_if(row, &Cell::has_label), ":");
  for (size_t i = 0; i < row.size(); ++i) {
    const bool may_answer = head[i].heads_values() || row[i].has(kDoubts);
    if (may_answer && !row[i].has_label) append_cell(sentence, row[i], "|");
  }
  return sentence;
}

}  // namespace

std::vector<Sentence> without_other_columns(std::vector<Sentence> sentences,
                                            std::span<const Field> fields) {
  Row head;
  for (Sentence& sentence : sentences) {
    const bool is_row = sentence.has(0, sentence.size(), "|");
    const Row row = is_row ? split_cells(sentence, fields) : Row();
    const auto labels = std::ranges::count_if(row, &Cell::has_label);
    if (!is_row || (labels != 1 && std::ranges::none_of(row, &Cell::has_value))) {
      head = row;
    } else if (row.size() != head.size()) {
      continue;
    } else if (labels == 0 && std::ranges::any_of(head, &Cell::has_label)) {
      sentence = read_across(head, row);
    } else if (labels == 1 && std::ranges::any_of(head, &Cell::heads_values)) {
      sentence = read_along(head, row);
    }
  }
  return sentences;
}

}  // namespace lathe::vision_suite
