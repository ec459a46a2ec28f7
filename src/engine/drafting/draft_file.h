#pragma once

#include <cstddef>

#include "engine/options.h"
#include "models/architecture.h"

namespace lathe {

// What a draft model or a prediction head takes; all zero if there is neither.
struct DraftFootprint {
  size_t resident_bytes = 0;
  size_t read_bytes = 0;  // by one token
  size_t cache_bytes_per_token = 0;
  size_t state_bytes = 0;  // for one request, with its snapshots
  bool is_head = false;
};

// None of these functions reads any weights.

// Sets `head`, unless nothing is to be drafted: to the draft model's file if that is only a head,
// and without a draft model to the model's own. Throws for the head of another model.
EngineOptions with_prediction_head(EngineOptions options, const Architecture& architecture);
DraftFootprint head_footprint(const EngineOptions& options, const Architecture& architecture);

// Throws if its weights do not fit.
DraftFootprint draft_footprint(const EngineOptions& options, size_t available_bytes);
// Throws if there is a draft model that cannot guess for `target`.
void require_fitting_draft(const Checkpoint& target, const EngineOptions& options);

}  // namespace lathe
