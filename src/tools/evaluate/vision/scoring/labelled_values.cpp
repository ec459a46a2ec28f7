#include <algorithm>
#include <optional>
#include <utility>

#include "tools/evaluate/vision/scoring/mentions.h"
#include "tools/evaluate/vision/scoring/readers.h"
#include "tools/evaluate/vision/scoring/statements.h"
#include "tools/evaluate/vision/scoring/tables.h"

namespace lathe::vision_suite {
namespace {

constexpr std::string_view kPlaces =
    "top bottom middle centre center left right upper lower near next beside row column corner";
// What a bare statement may have beside its labels and values.
constexpr std::string_view kPlainWords =
    "and so there is are the in final answer total name setting value count colour color "
    "city orders s seconds px mb mbps";
constexpr std::string_view kEstimateWords = "about around roughly approximately approx";

// Whether the sentence is a bare statement, as a line of a list is. Remarks in brackets are passed
// over.
Weight weigh(const Sentence& sentence, const std::vector<Mention>& mentions) {
  if (sentence.has(0, sentence.size(), kDoubts)) return Weight::kProse;
  Weight weight = Weight::kPlain;
  auto mention = mentions.begin();
  int depth = 0;
  for (size_t at = 0; at < sentence.size(); ++at) {
    if (mention != mentions.end() && at == mention->end) ++mention;
    depth += (sentence.is(at, "(") ? 1 : 0) - (sentence.is(at - 1, ")") && depth > 0 ? 1 : 0);
    const bool is_mentioned = mention != mentions.end() && at >= mention->begin;
    if (is_mentioned || depth > 0 || !sentence.is(at, Word::Type::kText)) {
      if (depth == 0 && sentence.is(at, "/ +")) return Weight::kProse;
    } else if (sentence.is(at, kEstimateWords)) {
      weight = Weight::kEstimate;
    } else if (!sentence.is(at, kPlainWords) && !sentence.is(at, kShapeNouns)) {
      return Weight::kProse;
    }
  }
  return weight;
}

// Binds each label to the value beside it, and then each value that is left over to the label
// that it is a further answer for, if any.
class Binder {
 public:
  explicit Binder(std::span<const Field> fields) : fields_(fields), said_(fields) {}

  void read(Sentence sentence) {
    sentence_ = std::move(sentence);
    mentions_ = find_mentions(sentence_, fields_);
    offers_another_ |=
        sentence_.is(0, "or alternatively") && sentence_.is(sentence_.size() - 1, ":");
    weight_ = offers_another_ ? Weight::kProse : weigh(sentence_, mentions_);
    last_led_.reset();
    progress_.assign(mentions_.size(), Progress::kOpen);
    for (size_t i = 0; i < mentions_.size(); ++i) {
      if (mentions_[i].is_labels()) bind_label(i);
    }
    if (topic_) ++topic_->age;
    for (size_t i = 0; i < mentions_.size(); ++i) {
      if (mentions_[i].is_labels()) {
        const bool is_heading = sentence_.count_text(0, mentions_[i].begin) +
                                    sentence_.count_text(mentions_[i].end, sentence_.size()) <=
                                2;
        topic_ = Topic{mentions_[i].fields, progress_[i], is_heading};
      } else if (!is_bound(i) && topic_) {
        bind_leftover(i, *topic_);
      }
    }
  }

  const Statements& said() const { return said_; }

 private:
  enum class Progress { kOpen, kInParts, kAnswered };

  // The labels that were named last.
  struct Topic {
    std::vector<size_t> fields;
    Progress progress = Progress::kOpen;
    bool is_heading = false;
    size_t age = 0;  // in sentences
  };

  bool is_bound(size_t i) const { return progress_[i] != Progress::kOpen; }
  bool is_free_value(size_t i) const {
    return i < mentions_.size() && !mentions_[i].is_labels() && !is_bound(i);
  }
  bool are_counted(const std::vector<size_t>& labels) const {
    return fields_[labels[0]].kind == Field::Kind::kCount;
  }
  // Whether one of the words comes between mention `i` and the one before it.
  bool follows(size_t i, std::string_view words) const {
    return sentence_.has(i == 0 ? 0 : mentions_[i - 1].end, mentions_[i].begin, words);
  }
  bool opens_with(std::string_view words) const { return follows(0, words); }

  void bind_label(size_t i) {
    const Mention& label = mentions_[i];
    const bool has_before = is_free_value(i - 1);
    const bool near_before = has_before && !follows(i, kClauseBreaks);
    const bool near_after = is_free_value(i + 1) && !follows(i + 1, kClauseBreaks);
    const bool after_is_spoken_for = i + 2 < mentions_.size() && !follows(i + 2, kClauseBreaks);
    // In "3 red and 2 black = 5" the last value leads its label as the others do.
    const bool keeps_order =
        near_before && last_led_ == i - 2 && mentions_[i - 1].end == label.begin;
    if (near_before &&
        (!near_after || keeps_order || leads_label(sentence_, mentions_[i - 1], label))) {
      last_led_ = i;
      pair(i, i - 1, weight_);
    } else if (near_after) {
      pair(i, i + 1, weight_);
    } else if (are_counted(label.fields) && sentence_.is(label.begin - 1, "a")) {
      said_.add(label.fields[0], "1", Weight::kPart);
      progress_[i] = Progress::kAnswered;
    } else if (is_free_value(i + 1) && !after_is_spoken_for) {
      pair(i, i + 1, follows(i + 1, ":") ? weight_ : Weight::kLoose);
    } else if (has_before) {
      pair(i, i - 1, follows(i, ":") ? weight_ : Weight::kLoose);
    }
  }

  void pair(size_t label, size_t value, Weight weight) {
    const size_t end = mentions_[value].end;
    const bool is_some_of_them = end + 2 == mentions_[label].begin && sentence_.is(end, "of") &&
                                 sentence_.is(end + 1, "the");
    const bool is_part =
        are_counted(mentions_[label].fields) && (is_some_of_them || is_in_one_place(value));
    progress_[label] = progress_[value] = is_part ? Progress::kInParts : Progress::kAnswered;
    claim(mentions_[label].fields, mentions_[value], is_part ? Weight::kPart : weight);
  }

  void bind_leftover(size_t i, Topic& topic) {
    const Mention& value = mentions_[i];
    if (value.values.size() == 1 && !follows(i, "or") && topic.progress != Progress::kOpen &&
        said_.is_total(value.values[0]))
      return;
    const std::optional<Weight> weight = weigh_leftover(i, topic);
    if (!weight) return;
    if (topic.progress != Progress::kOpen && weight == Weight::kProse) {
      for (const size_t field : topic.fields) said_.hold(field);
    }
    claim(topic.fields, value, *weight);
    progress_[i] = topic.progress =
        weight == Weight::kPart ? Progress::kInParts : Progress::kAnswered;
    topic.age = 0;
  }

  // Nothing if the value does not belong to the topic.
  std::optional<Weight> weigh_leftover(size_t i, const Topic& topic) const {
    const bool is_total = follows(i, kTotals) || is_called_total(sentence_, mentions_[i].end);
    if (topic.progress == Progress::kAnswered) {
      if (!is_total && is_second_answer(i, topic.age)) return Weight::kProse;
      return std::nullopt;
    }
    if (is_total) {
      const bool sums_its_parts = topic.progress == Progress::kInParts && topic.age == 0;
      if (topic.is_heading || sums_its_parts) return Weight::kLoose;
      return std::nullopt;
    }
    if (topic.age > 1 && topic.fields.size() > 1) return std::nullopt;
    if (are_counted(topic.fields) && is_in_one_place(i)) return Weight::kPart;
    if (topic.progress == Progress::kOpen) {
      const bool is_near = topic.age <= 1 && (topic.is_heading || topic.fields.size() > 1);
      return is_near ? weight_ : Weight::kLoose;
    }
    if (topic.age > 1) return std::nullopt;
    if (follows(i, kDoubts) || follows(i, "or")) return Weight::kProse;
    return follows(i, ": so that") ? Weight::kLoose : Weight::kPart;
  }

  bool is_second_answer(size_t i, size_t age) const {
    if (age > 1) return false;
    const Mention& value = mentions_[i];
    if (follows(i, kDoubts) || value.values[0] == kOneMore) return true;
    if (age == 1) {
      const bool stands_alone =
          mentions_.size() == 1 && !follows(i, "+") &&
          sentence_.count_text(sentence_.is(0, "no") ? 1 : 0, value.begin) == 0 &&
          sentence_.count_text(value.end, sentence_.size()) <= 1;
      return stands_alone || sentence_.is(0, "or");
    }
    const bool has_own_name = sentence_.is(value.begin - 1, ":") &&
                              sentence_.count_text(mentions_[i - 1].end, value.begin) > 0;
    return follows(i, "or then") ||
           (is_bound(i - 1) && !follows(i, kClauseBreaks) && !has_own_name);
  }

  // As in "two at the top" and "Row 1: two".
  bool is_in_one_place(size_t i) const {
    constexpr size_t kReach = 7;
    if (follows(i, kDoubts) || opens_with(kDoubts)) return false;
    const size_t end = mentions_[i].end;
    for (size_t at = end; at < end + kReach && sentence_.is(at, Word::Type::kText) &&
                          !sentence_.is(at, kClauseBreaks);
         ++at) {
      if (sentence_.is(at, kPlaces)) return true;
    }
    // "Row by row" and "from left to right" cover the whole.
    return opens_with(kPlaces) && !opens_with(kTotals) && !opens_with("by to");
  }

  void claim(const std::vector<size_t>& labels, const Mention& mention, Weight weight) {
    const std::vector<std::string>& values = mention.values;
    const bool offers_a_choice = sentence_.has(mention.begin, mention.end, "or");
    if (labels.size() == values.size() && !offers_a_choice) {
      for (size_t i = 0; i < labels.size(); ++i) said_.add(labels[i], values[i], weight);
      return;
    }
    if (values.size() > 1) {
      weight = std::min(weight, labels.size() > 1 ? Weight::kLoose : Weight::kProse);
    } else if (values[0] != "0" && !sentence_.is(mention.end, "each") &&
               !sentence_.has(0, sentence_.size(), "both")) {
      return;
    }
    for (const size_t label : labels) {
      for (size_t i = 0; i < values.size(); ++i) {
        const bool may_be_total = i == 1 && values.size() == 2 && !offers_a_choice;
        if (!may_be_total || !said_.is_total(values[i])) said_.add(label, values[i], weight);
      }
    }
  }

  std::span<const Field> fields_;
  Statements said_;
  std::optional<Topic> topic_;
  bool offers_another_ = false;  // after "Or:", a list does not replace what came before
  Sentence sentence_;
  Weight weight_ = Weight::kProse;  // of a value that is beside its label in this sentence
  std::vector<Mention> mentions_;
  std::vector<Progress> progress_;
  std::optional<size_t> last_led_;  // the last label whose value came before it
};

}  // namespace

std::vector<Claims> read_labelled_values(std::string_view reply, std::span<const Field> fields) {
  Binder binder(fields);
  for (Sentence& sentence : without_other_columns(split_sentences(reply), fields))
    binder.read(std::move(sentence));
  std::vector<Claims> claims(fields.size());
  for (size_t field = 0; field < fields.size(); ++field)
    claims[field] = binder.said().answers(field);
  return claims;
}

}  // namespace lathe::vision_suite
