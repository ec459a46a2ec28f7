#include "engine/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/units.h"
#include "engine/cache_room.h"

namespace lathe {
namespace {

// Scoring a prompt reads out every row, and a row of logits can take 600 kB.
constexpr size_t kLogitBytes = size_t{64} << 20;
constexpr size_t kSmallestDefaultContext = 2048;

// A full cache may take half of the memory that the weights leave.
size_t default_context(const Plan& plan, size_t trained) {
  const size_t token_bytes = plan.cache_bytes_per_token + plan.draft.cache_bytes_per_token;
  const size_t fits = plan.spare_bytes() / 2 / token_bytes / 1024 * 1024;
  return std::min(trained, std::max(fits, kSmallestDefaultContext));
}

}  // namespace

Plan make_plan(const Architecture& architecture, const EngineOptions& options,
               size_t available_bytes, size_t projector_bytes, LayerRange layers) {
  const Dimensions dimensions = architecture.dimensions();
  Plan plan;
  plan.kernels = &kernels::select(options.isa);
  plan.threads = options.threads != 0 ? options.threads : machine::usable_cores();
  plan.layers = layers;
  plan.projector_bytes = projector_bytes;
  available_bytes -= std::min(available_bytes, projector_bytes);
  plan.draft = draft_footprint(options, available_bytes);
  available_bytes -= plan.draft.resident_bytes;
  plan.weights =
      place_weights(architecture.manifest(), options.weights_budget, available_bytes, layers);
  plan.available_bytes = available_bytes;
  plan.depths = DepthRules(dimensions.looping, options);
  plan.drafting = options.drafting;
  plan.cache_bytes_per_token =
      architecture.cache_layout(options.cache_types, layers).bytes_per_position() *
      plan.depths.usual().loops;
  plan.context_size = options.context_size != 0 ? options.context_size
                                                : default_context(plan, dimensions.trained_context);
  plan.parallel = std::max<size_t>(options.parallel, 1);
  plan.pages = context_pages(plan) + further_pages(plan, options.cache_bytes);
  plan.batch_size = std::max<size_t>(options.batch_size, 1);
  plan.max_readouts =
      std::max(kLogitBytes / (dimensions.vocabulary * sizeof(float)), plan.parallel);
  return plan;
}

void announce(const Plan& plan, const EngineOptions& options, std::string_view holder) {
  const std::string subject = holder.empty() ? ""
                                             : fmt::format("{}, layers {} to {}: ", holder,
                                                           plan.layers.begin, plan.layers.end - 1);
  if (plan.weights.resident_bytes > plan.available_bytes) {
    fail("{}the resident weights would take {}, but {} of memory is free; {}", subject,
         format_bytes(plan.weights.resident_bytes), format_bytes(plan.available_bytes),
         options.weights_budget ? "lower --weights-budget, or leave out --no-mmap"
                                : "use a smaller model or quantisation");
  }
  log::info("{}{}", subject, plan.summary());
  if (plan.weights.mapped_bytes > plan.spare_bytes()) {
    log::warning("{}the model is larger than memory, so a token may wait for up to {} from disk",
                 subject, format_bytes(plan.weights.read_mapped_bytes));
  }
  const size_t fits = plan.spare_bytes() / plan.cache_bytes_per_token;
  if (plan.context_size > fits) {
    log::warning("{}free memory holds only about {} tokens of this context; lower -c", subject,
                 fits);
  }
}

std::string Plan::placement() const {
  if (weights.mapped_bytes == 0) return "resident";
  return fmt::format("{} resident, {} mapped", format_bytes(weights.resident_bytes),
                     format_bytes(weights.mapped_bytes));
}

std::string Plan::summary() const {
  const size_t loops = depths.usual().loops;
  return fmt::format(
      "{} of weights{} ({}), context {} ({} a token, committed as used), no GPU, "
      "{} on {} thread{}",
      format_bytes(weights.total_bytes), loops > 1 ? fmt::format(" in {} loops", loops) : "",
      placement(), context_size, format_bytes(cache_bytes_per_token), kernels->name, threads,
      threads == 1 ? "" : "s");
}

}  // namespace lathe
