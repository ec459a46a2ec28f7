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
  constexpr std::string_view kRemedy = "give --model-draft a model with the same vocabulary";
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

// Null if the file is a whole model.
std::shared_ptr<const PredictionHead> head_in(const std::filesystem::path& path,
                                              const Architecture& model) {
  struct HeadFile {
    Checkpoint checkpoint;
    std::shared_ptr<const PredictionHead> head = {};
  };
  const auto file = std::make_shared<HeadFile>(HeadFile{Checkpoint(path)});
  if (!holds_only_a_head(file->checkpoint)) return nullptr;
  file->head = describe_head(file->checkpoint, model);
  return {file, file->head.get()};
}

// Nobody asked for it, so one that cannot run leaves the model as useful as it was.
std::shared_ptr<const PredictionHead> usual_head(const EngineOptions& options,
                                                 const Architecture& model) {
  if (model.prediction_head()) return model.prediction_head();
  std::string problem = model.head_problem();
  try {
    if (!options.companion_head.empty()) return head_in(options.companion_head, model);
  } catch (const Error& error) {
    problem = error.what();
  }
  if (!problem.empty()) log::warning("going on without the prediction head: {}", problem);
  return nullptr;
}

// A vocabulary lists its tokens roughly by frequency, so a guess can do with the first rows of the
// output matrix. Each token that it thereby cannot guess loses about two guesses' worth of time.
void add_common_tokens(DraftFootprint& head, const Weight& output, size_t model_read_bytes) {
  constexpr size_t kOneIn = 4;
  constexpr double kLeastSaving = 0.04;  // of what the model reads
  const size_t tokens = output.outputs() / kOneIn;
  const size_t bytes = bytes_to_hold(output.pick(Order::slice(0, tokens)));
  const size_t spared = bytes_to_hold(output) - bytes;
  const double saving = static_cast<double>(spared) / static_cast<double>(model_read_bytes);
  if (saving < kLeastSaving) return;
  head.common_tokens = tokens;
  head.most_rare_share = saving / 2;
  head.resident_bytes += bytes;
  head.read_bytes -= spared;
}

}  // namespace

EngineOptions with_prediction_head(EngineOptions options, const Architecture& architecture) {
  if (options.drafting == Drafting::kOff || options.draft_max == 0) return options;
  options.head = options.draft_model.empty() ? usual_head(options, architecture)
                                             : head_in(options.draft_model, architecture);
  if (options.head) options.draft_model.clear();
  return options;
}

DraftFootprint head_footprint(const EngineOptions& options, const Architecture& architecture) {
  if (!options.head) return {};
  const PredictionHead& head = *options.head;
  const Residency weights = place_weights(head.manifest, SIZE_MAX, SIZE_MAX);
  const CacheLayout cache = lay_out_cache(head, options.cache_types).layout;
  DraftFootprint footprint{
      weights.resident_bytes,
      weights.read_bytes + (head.output ? 0 : bytes_to_hold(architecture.ends().head)),
      cache.loop_bytes() / kPagePositions,
      (kLeastUsualSnapshots + 2 + kSlotsForGuesses) * cache.slot_bytes(),
      /*is_head=*/true,
      head.is_assistant};
  // Gemma's vocabulary has its single characters last.
  if (!head.is_assistant) {
    add_common_tokens(footprint, architecture.ends().head,
                      place_weights(architecture.manifest(), SIZE_MAX, SIZE_MAX).read_bytes);
  }
  return footprint;
}

std::string_view head_obstacle(const PredictionHead& head) {
  return head.is_assistant ? "it must fit on one device with all of the model's layers"
                           : "there is not enough free memory for it";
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
    fail(
        "{} is a looped model, which is too slow for speculative decoding; give --model-draft a "
        "model without loops",
        name);
  }
  require_same_tokens(Tokenizer(target), Tokenizer(draft), name);
}

}  // namespace lathe
