#include "tools/evaluate/vision/scoring/mentions.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <optional>
#include <utility>

namespace lathe::vision_suite {
namespace {

constexpr size_t kLongestLabel = 3;  // in words
constexpr size_t kLongestRemark = 40;

class MentionFinder {
 public:
  MentionFinder(const Sentence& sentence, std::span<const Field> fields) : sentence_(sentence) {
    for (const Field& field : fields) {
      labels_.push_back(plain_name(field.label));
      first_words_.push_back(plain_name(field.label.substr(0, field.label.find(' '))));
      for (const std::string& choice : field.choices) choices_ += plain_name(choice) + ' ';
      counts_ |= field.kind == Field::Kind::kCount;
      switches_ |= field.kind == Field::Kind::kSwitch;
    }
  }

  // Each label and each value by itself.
  std::vector<Mention> find() const {
    std::vector<Mention> found;
    bool clause_has_value = false;
    bool clause_supposes = false;
    size_t bounds_left = 0;
    for (size_t at = 0; at < sentence_.size(); ++at) {
      if (sentence_.is(at, kClauseBreaks)) clause_has_value = clause_supposes = false;
      clause_supposes |= sentence_.is(at, "if whether when unless");
      if (sentence_.is(at, "between") && is_number(after_article(at + 1))) bounds_left = 2;
      if (clause_has_value && sentence_.is(at, "(")) at = end_of_remark(at);
      if (std::optional<Mention> label = label_at(at)) {
        const bool is_excluded = counts_ && sentence_.is(at - 1, "not");
        at = label->end - 1;
        if (!is_excluded) found.push_back(std::move(*label));
      } else if (bounds_left > 0 && is_number(at)) {
        --bounds_left;
      } else if (std::string value = value_at(at); !value.empty() && !clause_supposes) {
        found.push_back({at, at + 1, {}, {std::move(value)}});
        clause_has_value = true;
      }
    }
    return found;
  }

 private:
  bool is_number(size_t at) const { return sentence_.is(at, Word::Type::kNumber); }
  bool is_text(size_t at) const { return sentence_.is(at, Word::Type::kText); }
  size_t after_article(size_t at) const { return sentence_.is(at, "the") ? at + 1 : at; }

  // Also finds the first label in "left and right margins".
  std::optional<Mention> label_at(size_t begin) const {
    std::string name;
    for (size_t at = begin; at < begin + kLongestLabel && is_text(at); ++at) {
      name += sentence_[at].text;
      if (sentence_.is(at + 1, "background")) break;
      for (size_t field = 0; field < labels_.size(); ++field) {
        const std::string& label = labels_[field];
        const bool shares_rest = name == first_words_[field] && sentence_.is(at + 1, "and");
        if (shares_rest || name == label || name == label + 's' || name + 's' == label)
          return Mention{begin, at + 1, {field}, {}};
      }
    }
    return std::nullopt;
  }

  // The closing bracket of a remark such as "(2 at the top)", or `open` if it may hold an answer.
  size_t end_of_remark(size_t open) const {
    for (size_t at = open + 1; at < open + kLongestRemark; ++at) {
      if (sentence_.is(at, ")")) return sentence_.count_text(open, at) > 0 ? at : open;
      if (sentence_.is(at, kDoubts) || sentence_.is(at, "or") || label_at(at)) break;
    }
    return open;
  }

  std::string value_at(size_t at) const {
    if (counts_ && adds_to_a_count(at)) return std::string(kOneMore);
    if (is_number(at)) return is_answer(at) ? sentence_[at].text : "";
    if (!is_text(at)) return "";
    const bool follows_choice = sentence_.is(at - 1, "or /") && sentence_.is(at - 2, choices_);
    if (sentence_.is(at, choices_) || follows_choice)
      return is_denied(at) ? "" : sentence_[at].text;
    if (counts_) return count_at(at);
    return switches_ ? switch_at(at) : "";
  }

  bool adds_to_a_count(size_t at) const {
    if (is_number(at)) return sentence_.is(at + 1, "more") && !sentence_.has(at, at + 5, "than");
    return sentence_.is(at, "another") && !is_number(at - 1) &&
           (label_at(at + 1) || sentence_.is(at + 1, kShapeNouns) ||
            sentence_.is(at + 1, "1 is at in on near"));
  }

  bool is_denied(size_t at) const {
    const bool has_verb =
        sentence_.is(at - 1, "see count find have be show contain turned switched");
    return sentence_.is(has_verb ? at - 2 : at - 1, "not never");
  }

  bool is_bound(size_t at) const {
    if (sentence_.is(at - 1, "or") && is_number(at - 2)) at -= 2;
    const size_t before = sentence_.is(at - 1, "the") ? at - 2 : at - 1;
    return sentence_.is(before,
                        "above below over under past than by within nearest every from exceeds") ||
           (sentence_.is(before, "but") && sentence_.is(before - 1, "all")) ||
           (sentence_.is(before, "least most") && sentence_.is(before - 1, "at")) ||
           (sentence_.is(before, "to") && sentence_.is(before - 1, "up closer nearer")) ||
           (sentence_.is(at - 1, "the") && sentence_.is(at + 1, "s")) ||
           (sentence_.is(before, "of") &&
            (sentence_.is(before - 1, "out short") || is_number(before - 1)));
  }

  // As in "2 more", "69 orders ahead" and "3 or fewer".
  bool is_comparison(size_t at) const {
    const bool has_gap =
        sentence_.is(at + 1, "or orders units") || sentence_.is(at + 1, kShapeNouns);
    return sentence_.is(has_gap ? at + 2 : at + 1,
                        "more less fewer higher lower taller shorter ahead behind apart") ||
           (sentence_.is(at + 1, "times") && (!counts_ || sentence_.is(at + 2, "as more")));
  }

  // As in "row 2", and "Step 2:" at the start.
  bool numbers_something(size_t at) const {
    if (at == 1 && is_text(0) && sentence_.is(2, ":") && !label_at(0)) return true;
    return sentence_.is(at - 1, "row column step") ||
           (sentence_.is(at - 1, "bar circle square triangle") && !label_at(at - 2));
  }

  // As in "(120, 45)".
  bool is_point(size_t open) const {
    return counts_ && sentence_.is(open, "(") && is_number(open + 1) &&
           sentence_.is(open + 2, ",") && is_number(open + 3) && sentence_.is(open + 4, ")");
  }

  bool is_answer(size_t at) const {
    if (is_bound(at) || is_denied(at) || is_comparison(at) || numbers_something(at) ||
        is_point(at - 1) || is_point(at - 3) ||
        sentence_.has(at - std::min<size_t>(at, 1), at + 2, "+"))
      return false;
    // A dash after a count may lead to the total.
    const std::string_view links = counts_ ? "to" : "- to";
    const bool is_range = (sentence_.is(at + 1, links) && is_number(at + 2)) ||
                          (sentence_.is(at - 1, links) && is_number(at - 2));
    const bool counts_others = sentence_.is(
        at + 1,
        "bars cities colors colours settings switches rows columns different thirds quarters");
    const bool is_pronoun =
        sentence_[at].spelled && sentence_.is(at, "1") && is_text(at - 1) && !label_at(at + 1) &&
        !sentence_.is(at - 1, "is just only exactly and or has with at of count see");
    return !is_range && !counts_others && !is_pronoun;
  }

  std::string count_at(size_t at) const {
    const bool denied = sentence_.has(at - std::min<size_t>(at, 3), at, "not without");
    const bool names_shapes = label_at(at + 1) || sentence_.is(at + 1, kShapeNouns);
    // "I cannot see any image" and "I cannot count any red circles" are refusals.
    const bool finds_none =
        sentence_.is(at, "any") && !sentence_.is(at - 1, "count") &&
        (names_shapes || !is_text(at + 1) || sentence_.is(at + 1, "in of here"));
    if (sentence_.is(at, "none absent") || (sentence_.is(at, "no") && names_shapes) ||
        (denied && (finds_none || sentence_.is(at, "present appear occur")))) {
      return "0";
    }
    if (sentence_.is(at, "twice") && !sentence_.is(at + 1, "as")) return "2";
    const bool is_once =
        sentence_.is(at, "once") && (label_at(at - 1) || sentence_.is(at - 1, "appears"));
    return is_once || sentence_.is(at, "single lone") ? "1" : "";
  }

  std::string switch_at(size_t at) const {
    const bool stands_alone = !is_text(at + 1) || sentence_.is(at + 1, kClauseBreaks) ||
                              sentence_.is(at + 1, "or position");
    const bool is_state =
        sentence_.is(at - 1, ": is not turned switched toggled") && !sentence_.is(at + 1, "the a");
    const bool on = sentence_.is(at, "enabled true yes checked active activated") ||
                    (sentence_.is(at, "on") && (stands_alone || is_state));
    const bool off = sentence_.is(at, "off disabled false unchecked inactive deactivated") ||
                     (sentence_.is(at, "no") && stands_alone);
    const size_t slash = on ? at + 1 : at - 1;
    const bool names_the_control =
        sentence_.is(slash, "/") && sentence_.is(slash + 2, "switch toggle");
    if ((!on && !off) || names_the_control || sentence_.is(at - 1, "turn")) return "";
    return on != is_denied(at) ? "on" : "off";
  }

  const Sentence& sentence_;
  std::vector<std::string> labels_;
  std::vector<std::string> first_words_;
  std::string choices_;
  bool counts_ = false;
  bool switches_ = false;
};

// "Red, green and blue" is one list. In "3 red, and green has 2" the value has claimed its label.
bool continues_labels(const Sentence& sentence, const std::vector<Mention>& lists,
                      const Mention& next) {
  const Mention& list = lists.back();
  const size_t begin = sentence.is(list.end, kShapeNouns) ? list.end + 1 : list.end;
  const Mention* before = lists.size() > 1 ? &lists[lists.size() - 2] : nullptr;
  const bool is_claimed =
      before != nullptr && !before->is_labels() && leads_label(sentence, *before, list);
  return sentence.has_only(begin, next.begin, is_claimed ? "or nor" : ", | / and or the");
}

// "40 s or 50 s" is one list, and "12 circles, 3 red" is not.
bool continues_values(const Sentence& sentence, const Mention& list, const Mention& next,
                      bool next_leads_label) {
  const bool has_unit = list.end < next.begin && sentence.is(list.end, Word::Type::kText);
  for (size_t at = has_unit ? list.end + 1 : list.end; at < next.begin; ++at) {
    if (!sentence.is(at, ", ; | / - and or about around roughly approximately") &&
        !sentence.is(at, kDoubts))
      return false;
  }
  if (sentence.has(list.end, next.begin, "or /") || sentence.has(list.end, next.begin, kDoubts))
    return true;
  if (sentence.is(list.end, "total") || is_called_total(sentence, next.end)) return false;
  return !next_leads_label || list.values.size() > 1 ||
         sentence.count_text(list.end, next.begin) == 0;
}

// In "Language, Dutch, Dark mode, Upload limit, 764" the labels and values take turns, and one
// value is left out. It is not a list of two labels.
bool takes_turns(const Sentence& sentence, const std::vector<Mention>& single, size_t label) {
  const auto is_value = [&](size_t i) { return i < single.size() && !single[i].is_labels(); };
  const auto is_after_comma = [&](size_t i) {
    return single[i].begin == single[i - 1].end + 1 && sentence.is(single[i - 1].end, ",");
  };
  if (!is_value(label + 1) || is_value(label + 2) || !is_after_comma(label) ||
      !is_after_comma(label + 1))
    return false;
  return label + 2 < single.size() ||
         std::any_of(single.begin(), single.begin() + label, std::not_fn(&Mention::is_labels));
}

}  // namespace

std::vector<Mention> find_mentions(const Sentence& sentence, std::span<const Field> fields) {
  const std::vector<Mention> single = MentionFinder(sentence, fields).find();
  std::vector<Mention> lists;
  for (size_t i = 0; i < single.size(); ++i) {
    const Mention& next = single[i];
    const bool leads = i + 1 < single.size() && single[i + 1].is_labels() &&
                       leads_label(sentence, next, single[i + 1]);
    const bool continues =
        !lists.empty() && lists.back().is_labels() == next.is_labels() &&
        (next.is_labels()
             ? continues_labels(sentence, lists, next) && !takes_turns(sentence, single, i)
             : continues_values(sentence, lists.back(), next, leads));
    if (!continues) {
      lists.push_back(next);
      continue;
    }
    Mention& list = lists.back();
    list.end = next.end;
    list.fields.insert(list.fields.end(), next.fields.begin(), next.fields.end());
    list.values.insert(list.values.end(), next.values.begin(), next.values.end());
  }
  return lists;
}

bool leads_label(const Sentence& sentence, const Mention& values, const Mention& labels) {
  return sentence.has_only(values.end, labels.begin, "x orders are is for in of them which the") &&
         !sentence.is(labels.end, ":");
}

bool is_called_total(const Sentence& sentence, size_t end) {
  if (sentence.is(end, kShapeNouns) || sentence.is(end, "orders")) ++end;
  if (!sentence.is(end, "in")) return sentence.is(end, kTotals) && !sentence.is(end + 1, ":");
  return sentence.is(end + 1, "all total sum");
}

std::string plain_name(std::string_view text) {
  std::string name;
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0) name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

}  // namespace lathe::vision_suite
