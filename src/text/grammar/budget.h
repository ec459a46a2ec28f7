#pragma once

#include <cstddef>
#include <string_view>

#include "text/grammar/pattern.h"

namespace lathe::grammar {

// In steps, each of which takes some tens of nanoseconds and at most some tens of bytes.
constexpr size_t kMaxRegexSteps = 1'000'000;
constexpr size_t kMaxSchemaSteps = 8'000'000;
constexpr size_t kMaxToolSteps = 16'000'000;  // for all the tools of a request

// For copying or comparing a text.
constexpr size_t steps_for(std::string_view text) { return text.size() / 16; }

// Bounds the time and memory of compiling. A short schema can describe a vast automaton.
class Budget {
 public:
  explicit Budget(size_t limit, std::string_view subject = "schema")
      : limit_(limit), subject_(subject) {}
  // For a pattern within the whole.
  Budget(size_t limit, Budget* whole) : limit_(limit), subject_("pattern"), whole_(whole) {}

  void spend(size_t steps) {
    spent_ += steps;
    if (whole_ != nullptr) whole_->spend(steps);
    foresee(0);
  }
  // Refuses at once if so many further steps would be too many, and spends none.
  void foresee(size_t steps) const {
    if (spent_ + steps <= limit_) return;
    fail<SchemaError>("the {} is too complex to enforce; simplify it", subject_);
  }
  size_t spent() const { return spent_; }

 private:
  size_t limit_;
  std::string_view subject_;
  Budget* whole_ = nullptr;
  size_t spent_ = 0;
};

}  // namespace lathe::grammar
