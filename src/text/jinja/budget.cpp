#include "text/jinja/budget.h"

#include "base/error.h"

namespace lathe::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

// Roughly what a buffer's header and its allocations take.
constexpr size_t kReservationOverhead = 128;

}  // namespace

Budget::Budget(const Limits& limits)
    : left_(limits), limits_(limits), outer_(std::exchange(current_budget, this)) {}

Budget::~Budget() { current_budget = outer_; }

void Budget::spend(size_t steps) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (steps > budget->left_.steps) {
    fail("rendering takes more than {} steps", budget->limits_.steps);
  }
  budget->left_.steps -= steps;
}

void Budget::check_text(size_t bytes) {
  if (current_budget != nullptr && bytes > current_budget->limits_.text_bytes) {
    fail("a text is longer than {} bytes", current_budget->limits_.text_bytes);
  }
}

Reservation::Reservation() : budget_(current_budget) { grow(kReservationOverhead); }

Reservation::~Reservation() {
  if (budget_ != nullptr) budget_->left_.memory_bytes += bytes_;
}

void Reservation::grow(size_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > budget_->left_.memory_bytes) {
    fail("rendering needs more than {} bytes of memory", budget_->limits_.memory_bytes);
  }
  budget_->left_.memory_bytes -= bytes;
  bytes_ += bytes;
}

Nesting::Nesting(size_t& depth, size_t limit, const char* what) : depth_(depth) {
  if (depth_ >= limit) fail("{} nest more than {} deep", what, limit);
  ++depth_;
}

}  // namespace lathe::jinja
