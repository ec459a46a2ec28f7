#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tools/evaluate/vision/field.h"
#include "tools/evaluate/vision/scoring/readers.h"

namespace lathe::vision_suite {

// How surely a value was meant as the answer.
enum class Weight {
  kPart,      // "two at the top", which may be only some of them
  kLoose,     // linked from afar, as from one sentence to the next
  kProse,     // beside its label, among other words
  kEstimate,  // "Oslo: about 45"
  kPlain,     // "Oslo: 45"
};

// What a reply has said of each field so far, and which of that is its answer.
class Statements {
 public:
  explicit Statements(std::span<const Field> fields) : fields_(fields), said_(fields.size()) {}

  // An estimate or a plain statement replaces the lighter ones before it, which were the working.
  void add(size_t field, const std::string& value, Weight weight);
  // Keeps the present answer from giving way to a second thought.
  void hold(size_t field);

  Claims answers(size_t field) const;
  // Whether a number is near the sum of the answers, once nearly all fields have one. Models add
  // badly, and may leave out a colour that is absent.
  bool is_total(const std::string& value) const;

 private:
  struct Statement {
    std::string value;
    Weight weight;
  };

  Claims with_weight(size_t field, Weight least, Weight most) const;

  std::span<const Field> fields_;
  std::vector<std::vector<Statement>> said_;
};

}  // namespace lathe::vision_suite
