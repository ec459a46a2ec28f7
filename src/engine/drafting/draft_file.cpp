#include "engine/drafting/draft_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "base/utf8.h"
#include "engine/cache/snapshots.h"
#include "engine/plan/residency.h"
#include "models/declare/declaration.h"
#include "models/registry.h"
#include "text/tokenizer.h"

namespace lathe {
namespace {

// Relatives add a few tokens of their own, and name their reserved ones differently.
constexpr size_t kMostFurtherTokens = 256;

void require_same_tokens(const Tokenizer& target, const Tokenizer& draft, const std::string& name) {
  constexpr std::string_view kRemedy = "a draft model needs the model's own vocabulary";
  const size_t shared = std::min(target.size(), draft.size());
  if (std::max(target.size(), draft.size()) - shared > kMostFurtherTokens) {
    fail("{} has {} tokens and the model has {}; {}", name, draft.size(), target.size(), kRemedy);
  }
  for (Token token = 0; static_cast<size_t>(token) < shared; ++token) {
    if (target.piece(token) == draft.piece(token)) continue;
    if (target.is_control(token) || draft.is_control(token)) continue;
    fail("token {} is '{}' in {} and '{}' in the model; {}", token,
         utf8::printable(draft.piece(token)), name, utf8::printable(target.piece(token)), kRemedy);
  }
}

struct HeadFile {
  Checkpoint checkpoint;
  std::shared_ptr<const PredictionHead> head = {};
};

}  // namespace

EngineOptions with_prediction_head(EngineOptions options, const Architecture& architecture) {
  if (options.drafting == Drafting::kOff || options.draft_max == 0) return options;
  if (options.draft_model.empty()) {
    options.head = architecture.prediction_head();
    if (!architecture.head_problem().empty())
      log::warning("going on without the prediction head: {}", architecture.head_problem());
    return options;
  }
  const auto file = std::make_shared<HeadFile>(HeadFile{Checkpoint(options.draft_model)});
  if (!holds_only_a_head(file->checkpoint)) return options;
  file->head = describe_head(file->checkpoint, architecture);
  options.head = {file, file->head.get()};
  options.draft_model.clear();
  return options;
}

// Each guess also reads the model's output matrix.
DraftFootprint head_footprint(const EngineOptions& options, const Architecture& architecture) {
  if (!options.head) return {};
  const Residency weights = place_weights(options.head->manifest, SIZE_MAX, SIZE_MAX);
  return {weights.resident_bytes, weights.read_bytes + bytes_to_hold(architecture.ends().head),
          lay_out_cache(*options.head, options.cache_types).layout.loop_bytes() / kPagePositions, 0,
          /*is_head=*/true};
}

DraftFootprint draft_footprint(const EngineOptions& options, size_t available_bytes) {
  if (options.draft_model.empty()) return {};
  const Checkpoint checkpoint(options.draft_model);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  const Residency weights = place_weights(architecture->manifest(), SIZE_MAX, available_bytes);
  if (weights.resident_bytes > available_bytes) {
    fail("the draft model would take {}, but {} of memory is free; use a smaller one",
         format_bytes(weights.resident_bytes), format_bytes(available_bytes));
  }
  const CacheLayout cache = architecture->lay_out_cache(options.cache_types).layout;
  return {weights.resident_bytes, weights.read_bytes, cache.loop_bytes() / kPagePositions,
          (kLeastUsualSnapshots + 2) * cache.slot_bytes()};
}

void require_fitting_draft(const Checkpoint& target, const EngineOptions& options) {
  if (options.draft_model.empty()) return;
  // Only its pieces are compared, so it need not say how it splits text.
  KeyOverrides any_rules;
  if (!std::filesystem::is_directory(options.draft_model))
    any_rules.add("tokenizer.ggml.pre=str:gpt-2");
  const Checkpoint draft(options.draft_model, any_rules);
  const std::string name = options.draft_model.string();
  if (describe(draft)->dimensions().looping) {
    fail("{} is a looped model, which is too slow to draft; use one without loops", name);
  }
  require_same_tokens(Tokenizer(target), Tokenizer(draft), name);
}

}  // namespace lathe
