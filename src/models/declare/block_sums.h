#pragma once

#include "models/declare/declaration.h"
#include "parts/block_sums.h"

namespace lathe {

// How Inkling's parts get their inputs, and which of its layers are repeated.
class SumsSettings {
 public:
  // Gives the model its `Repetition`.
  explicit SumsSettings(Declaration& model);

  // For its attention and its experts, without their norms. With `has_three`, the keys and the
  // values have queries of their own.
  std::pair<SumsInput, SumsInput> declare(const Layer& layer, bool has_three) const;
  LastMix declare_last(Declaration& model) const;

 private:
  std::vector<MessageGate> declare_gates(const Layer& layer) const;

  size_t span_layers_;
  size_t rank_;
  SumsInput usual_;
};

}  // namespace lathe
