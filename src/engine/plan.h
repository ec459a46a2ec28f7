#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "engine/depth.h"
#include "engine/drafting/draft_file.h"
#include "engine/options.h"
#include "engine/pipeline.h"
#include "engine/residency.h"
#include "kernels/kernels.h"
#include "models/model.h"

namespace lathe {

// The options in force for a model on this machine, settled before anything loads.
struct Plan {
  const kernels::Kernels* kernels = nullptr;
  DepthRules depths;
  Drafting drafting = Drafting::kOff;
  size_t threads = 0;
  LayerRange layers;  // those that this process holds
  Pipeline pipeline;
  Residency weights;
  size_t available_bytes = 0;  // beside a projector and a draft model's weights
  size_t projector_bytes = 0;
  size_t cache_bytes_per_token = 0;  // at the usual depth
  DraftFootprint draft;
  size_t context_size = 0;
  size_t pages = 0;
  size_t batch_size = 0;
  size_t max_readouts = 0;  // rows of logits in one pass
  size_t parallel = 0;

  // The memory that the resident weights leave.
  size_t spare_bytes() const {
    return available_bytes - std::min(available_bytes, weights.resident_bytes);
  }
  // "resident", or how much is which.
  std::string placement() const;
  // One line for the log.
  std::string summary() const;
};

Plan make_plan(const Architecture& architecture, const EngineOptions& options,
               size_t available_bytes, size_t projector_bytes = 0, LayerRange layers = {});

// Logs the plan, with warnings if memory is short, and throws if the weights do not fit. `holder`
// names a rank.
void announce(const Plan& plan, const EngineOptions& options, std::string_view holder = {});

}  // namespace lathe
