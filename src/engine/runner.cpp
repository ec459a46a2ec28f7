#include "engine/runner.h"

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/units.h"
#include "formats/adapter.h"
#include "models/registry.h"

namespace lathe {
namespace {

Plan announce_plan(const Architecture& architecture, const EngineOptions& options,
                   size_t projector_bytes) {
  Plan plan = make_plan(architecture, options, machine::available_memory(), projector_bytes);
  if (plan.weights.resident_bytes > plan.available_bytes) {
    fail("the resident weights would take {}, but {} of memory is free; {}",
         format_bytes(plan.weights.resident_bytes), format_bytes(plan.available_bytes),
         options.weights_budget ? "lower --weights-budget, or leave out --no-mmap"
                                : "use a smaller model or quantisation");
  }
  log::info("{}", plan.summary());
  if (plan.weights.mapped_bytes > plan.spare_bytes()) {
    log::warning("the model is larger than memory, so a token may wait for up to {} from disk",
                 format_bytes(plan.weights.read_mapped_bytes));
  }
  const size_t trained = architecture.dimensions().trained_context;
  if (plan.context_size > trained) {
    log::warning("the model was trained on {} tokens, and answers degrade past that", trained);
  }
  plan.depths.warn_beyond_training(plan.depths.usual());
  const size_t fits = plan.spare_bytes() / plan.cache_bytes_per_token;
  if (plan.context_size > fits) {
    log::warning("free memory holds only about {} tokens of this context; lower -c", fits);
  }
  return plan;
}

}  // namespace

Runner::Runner(const Checkpoint& checkpoint, const EngineOptions& options)
    : Runner(*describe(with_adapter(checkpoint, options.lora), options.head_type), options) {}

Runner::Runner(const Architecture& architecture, const EngineOptions& options,
               size_t projector_bytes)
    : dimensions_(architecture.dimensions()),
      plan_(announce_plan(architecture, options, projector_bytes)),
      compute_(*plan_.kernels, plan_.threads),
      cache_(architecture.cache_layout(options.cache_types), plan_.depths.most_loops(),
             plan_.pages) {
  compute_.mapped_tensors = plan_.weights.mapped_tensors;
  compute_.locks_weights = options.lock_memory;
  model_ = architecture.load(compute_, options.cache_types);
}

Runner::~Runner() {
  if (plan_.weights.mapped_bytes == 0 || dimensions_.experts == 0) return;
  log::info("{} of the {} experts were used", compute_.experts_used, dimensions_.experts);
}

Readouts Runner::run(const Pass& pass) {
  Readouts readouts;
  size_t probes = 0;
  for (const Row& row : pass.rows) {
    if (row.readout != Readout::kNone) readouts.loops.push_back(row.loop + 1);
    probes += row.probe != Row::kNoProbe ? 1 : 0;
  }
  readouts.hidden = reserve_rows(hidden_, probes, dimensions_.width);
  readouts.logits = reserve_rows(logits_, readouts.loops.size(), dimensions_.vocabulary);
  model_->forward(compute_, pass, cache_.begin(pass), readouts);
  return readouts;
}

}  // namespace lathe
