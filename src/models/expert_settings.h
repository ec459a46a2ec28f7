#pragma once

#include "layers/experts.h"
#include "models/gguf_settings.h"
#include "models/settings.h"

namespace lathe {

struct ExpertSettings {
  RouterSettings router;
  size_t feed_forward = 0;  // of one expert
  size_t shared = 0;        // experts that every row takes, stored as one wide feed-forward
  size_t dense_layers = 0;  // the first layers have no experts
};

// `usual` holds the family's values for what a file may leave out.
ExpertSettings read_expert_settings(const Settings& stated, ExpertSettings usual);
void write_expert_settings(const ExpertSettings& settings, GgufSettings& gguf);

ExpertWeights declare_experts(const ExpertSettings& settings, size_t width, const Name& block,
                              Manifest& manifest);

}  // namespace lathe
