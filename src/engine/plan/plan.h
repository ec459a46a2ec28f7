#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "device/cpu/kernels/kernels.h"
#include "device/cuda/module/driver.h"
#include "engine/drafting/draft_file.h"
#include "engine/options.h"
#include "engine/plan/depth.h"
#include "engine/plan/residency.h"
#include "engine/schedule/limits.h"
#include "engine/schedule/pipeline.h"
#include "models/architecture.h"

namespace lathe {

// By default, the room for what ended requests leave is at most this many times the context.
constexpr size_t kUsualFurtherContexts = 4;

// What one card holds. All of it is taken at the start.
struct CardShare {
  cuda::CardInfo card;
  LayerRange layers;
  size_t weight_bytes = 0;
  size_t cache_bytes = 0;
  size_t guest_bytes = 0;    // a projector and a draft model
  size_t working_bytes = 0;  // an estimate

  size_t bytes() const { return weight_bytes + cache_bytes + guest_bytes + working_bytes; }
  // One line for the log.
  std::string summary() const;
};

// The options in force for a model on this machine, settled before anything loads.
struct Plan {
  const kernels::Kernels* kernels = nullptr;
  DepthRules depths;
  Drafting drafting = Drafting::kOff;
  size_t threads = 0;
  // The first layers are on the cards, if there are any. `layers`, `weights` and `cache` are what
  // this process holds in RAM, though `weights` has the whole model's totals.
  std::vector<CardShare> cards;
  TensorNames host_experts;  // of the cards' layers
  size_t streamed_rows = SIZE_MAX;
  LayerRange layers;
  Pipeline pipeline;
  Residency weights;
  size_t available_bytes = 0;  // beside a projector and a draft model's weights
  size_t projector_bytes = 0;
  CacheLayout cache;
  size_t cache_bytes_per_token = 0;  // at the usual depth, while no window has passed
  bool is_recurrent = false;
  size_t snapshots = 0;  // of recurrent states, that may be kept beside those of running requests
  DraftFootprint draft;
  size_t context_size = 0;
  size_t further_pages = 0;  // beyond the context, for what ended requests leave
  size_t batch_size = 0;
  size_t max_readouts = 0;  // rows of logits in one pass
  size_t parallel = 0;

  // The memory that the resident weights leave.
  size_t spare_bytes() const {
    return available_bytes - std::min(available_bytes, weights.resident_bytes);
  }
  // Whether the mapped weights are more than that memory can keep.
  bool reads_disk() const { return weights.mapped_bytes > spare_bytes(); }
  // What the cache leaves free as it grows.
  size_t memory_margin() const { return std::min(available_bytes / 32, size_t{2} << 30); }
  // The pages that running requests may use between them, and the counts for `Device::new_cache`.
  size_t context_pages() const;
  std::vector<size_t> pages() const;
  // The cache that one sequence needs, and the inverse.
  size_t cache_bytes(size_t tokens) const;
  size_t tokens_within(size_t bytes) const;
  SchedulerLimits limits() const;
  // "resident", or how much is which, and the form of any codebook types.
  std::string placement() const;
  // What the CPU does beside the cards.
  std::string work_of_cpu() const;
  // One line for the log.
  std::string summary() const;
};

Plan make_plan(const Architecture& architecture, const EngineOptions& options,
               size_t available_bytes, size_t projector_bytes = 0, LayerRange layers = {},
               TensorNames host_experts = {});

// Two of its steps. The second sets `further_pages` and `snapshots`, for a budget of `cache_bytes`,
// or else the default.
size_t default_context(const Plan& plan, size_t trained);
void plan_further_room(Plan& plan, std::optional<size_t> cache_bytes);

// Logs the plan, with warnings if memory is short, and throws if the weights do not fit. `holder`
// names a rank.
void announce(const Plan& plan, const EngineOptions& options, std::string_view holder = {});

}  // namespace lathe
