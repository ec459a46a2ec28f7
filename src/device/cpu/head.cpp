#include "device/cpu/head.h"

#include <algorithm>

namespace lathe {
namespace {

// Rows share one reading of the whole head, but each has its own candidates to read.
constexpr size_t kMostShortlistRows = 4;
// Checking a draft is no reason to load the whole head beside the shortlist.
constexpr size_t kMostRowsWithoutWhole = 32;
constexpr size_t kLongestSkip = 256;

}  // namespace

CpuHead::CpuHead(Compute& compute, const Weight& matrix, const Placement& placement)
    : locks_memory_(placement.locks_memory) {
  const bool is_mapped = placement.mapped_tensors.contains(matrix.tensor->name);
  if (!is_mapped && matrix.update == nullptr && !matrix.recoded_as && matrix.has_stored_rows() &&
      matrix.rows.is_consecutive() && Shortlist::suits(*matrix.tensor)) {
    floats_ = matrix.tensor->slice(matrix.rows[0], matrix.outputs());
  } else {
    whole_.emplace(compute, LinearWeights{matrix}, placement);
  }
}

void CpuHead::read_out(Compute& compute, const CpuInput& input, size_t likeliest, HostRows logits) {
  const Profile::Step step(compute.profile, "head");
  if (logits.count == 0 || try_shortlist(compute, input, likeliest, logits)) return;
  if (!whole_) whole_.emplace(compute, LinearWeights{{&*floats_}}, Placement{{}, locks_memory_});
  project(compute, input, std::array{CpuProduct{&*whole_, logits}});
}

bool CpuHead::try_shortlist(Compute& compute, const CpuInput& input, size_t likeliest,
                            HostRows logits) {
  const size_t most_rows = whole_ ? kMostShortlistRows : kMostRowsWithoutWhole;
  if (!floats_ || likeliest == 0 || logits.count > most_rows) return false;
  if (passes_to_skip_ > 0) {
    --passes_to_skip_;
    return false;
  }
  if (!shortlist_) shortlist_.emplace(compute, *floats_);
  HostRows inputs = input.rows;
  if (input.norm != nullptr) {
    inputs = reserve_rows(normalised_, logits.count, input.rows.width);
    for (size_t row = 0; row < inputs.count; ++row)
      input.norm->apply(compute.kernels, input.rows[row], inputs[row]);
  }
  const bool found = shortlist_->score(compute, inputs, likeliest, logits);
  // A failure costs half a head, so failures in a row make the attempts rarer.
  passes_to_skip_ = found ? 0 : next_skip_;
  next_skip_ = found ? next_skip_ / 2 : std::min(2 * next_skip_ + 1, kLongestSkip);
  return found;
}

}  // namespace lathe
