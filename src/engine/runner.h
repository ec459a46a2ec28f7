#pragma once

#include <memory>

#include "engine/plan.h"
#include "models/model.h"

namespace lathe {

// A loaded model with its threads and its cache. It runs passes and knows nothing of requests.
class Runner {
 public:
  Runner(const Checkpoint& checkpoint, const EngineOptions& options);
  Runner(const Architecture& architecture, const EngineOptions& options,
         size_t projector_bytes = 0);
  ~Runner();

  const Plan& plan() const { return plan_; }
  const Dimensions& dimensions() const { return dimensions_; }
  Compute& compute() { return compute_; }
  PagedCache& cache() { return cache_; }

  // The readouts are valid until the next pass.
  Readouts run(const Pass& pass);

 private:
  Dimensions dimensions_;
  Plan plan_;
  Compute compute_;
  PagedCache cache_;
  std::unique_ptr<Model> model_;
  Scratch<float> logits_, hidden_;
};

}  // namespace lathe
