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
  bool is_assistant = false;  // see `PredictionHead`
  // If not 0, a head guesses among so many first tokens while a text keeps to those, and
  // `read_bytes` assumes that. It pays until this share of the text's tokens are others.
  size_t common_tokens = 0;
  double most_rare_share = 0;
};

// Each reply's guesses write a recurrent head's state to two slots by turns.
constexpr size_t kSlotsForGuesses = 2;

// None of these functions reads any weights.

// Sets `head`, unless nothing is to be drafted: to the draft model's file if that is only a head,
// and without a draft model to the model's own or else its companion. Throws if the draft model is
// the head of another model.
EngineOptions with_prediction_head(EngineOptions options, const Architecture& architecture);
DraftFootprint head_footprint(const EngineOptions& options, const Architecture& architecture);
// Why a plan may leave it out.
std::string_view head_obstacle(const PredictionHead& head);

// Throws if its weights do not fit.
DraftFootprint draft_footprint(const EngineOptions& options, size_t available_bytes);
// Throws if there is a draft model that cannot guess for `target`.
void require_fitting_draft(const Checkpoint& target, const EngineOptions& options);

}  // namespace lathe
