#include "engine/plan/depth.h"

#include <algorithm>

#include "base/log.h"

namespace lathe {
namespace {

constexpr std::string_view kNoLoops =
    "is for looped models, and this model has no loops; leave it out";
constexpr std::string_view kNoGate =
    "needs an exit gate, and this model has none; leave it out, or convert an Ouro folder with "
    "`lathe convert`, which keeps the gate";

}  // namespace

DepthRules::DepthRules(const std::optional<Looping>& looping, const EngineOptions& options)
    : looping_(looping), skips_(options.exit_skip) {
  if (options.loops && !looping) fail<UsageError>("--loops {}", kNoLoops);
  if (options.drafting == Drafting::kWavefront && !looping) {
    fail<UsageError>("--draft wavefront {}", kNoLoops);
  }
  if ((options.exit_threshold || skips_) && !(looping && looping->has_exit_gate)) {
    fail<UsageError>("{} {}", options.exit_threshold ? "--exit-threshold" : "--exit-skip", kNoGate);
  }
  if (!looping) return;
  usual_.loops = options.loops.value_or(looping->usual_depth.loops);
  if (usual_.loops < 1 || usual_.loops > Looping::kMaxLoops) {
    fail<UsageError>("--loops must be from 1 to {}; this model was trained with {}",
                     Looping::kMaxLoops, looping->trained_loops);
  }
  usual_.exit_threshold = options.exit_threshold.value_or(looping->usual_depth.exit_threshold);
  usual_.skips_after_exit = skips_ && usual_.exit_threshold < 1;
  most_loops_ = std::clamp(2 * looping->trained_loops, usual_.loops, Looping::kMaxLoops);
}

void DepthRules::keep_to_training() {
  if (looping_) most_loops_ = std::max(usual_.loops, looping_->trained_loops);
}

void DepthRules::warn_beyond_training(const Depth& depth) const {
  if (!looping_ || depth.loops <= looping_->trained_loops) return;
  log::warning("{} loops are more than the {} that the model was trained with; answers may degrade",
               depth.loops, looping_->trained_loops);
}

Depth DepthRules::for_request(const Request& request) const {
  Depth depth = usual_;
  if (request.loops) {
    if (!looping_) throw RequestError("loops", fmt::format("loops {}", kNoLoops));
    if (*request.loops < 1 || *request.loops > most_loops_) {
      throw RequestError("loops", fmt::format("loops must be from 1 to {}; this model was trained "
                                              "with {}, and a larger --loops allows more",
                                              most_loops_, looping_->trained_loops));
    }
    depth.loops = *request.loops;
    warn_beyond_training(depth);
  }
  if (request.exit_threshold) {
    if (!looping_ || !looping_->has_exit_gate) {
      throw RequestError("exit_threshold", fmt::format("exit_threshold {}", kNoGate));
    }
    depth.exit_threshold = *request.exit_threshold;
  }
  if (request.state_query) depth.exit_threshold = 1;  // its states are those of the last loop
  depth.skips_after_exit = skips_ && depth.exit_threshold < 1;
  return depth;
}

}  // namespace lathe
