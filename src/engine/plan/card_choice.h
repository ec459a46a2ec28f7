#pragma once

#include <vector>

#include "device/cuda/module/driver.h"
#include "engine/options.h"

namespace lathe {

struct ChosenCard {
  cuda::CardInfo card;
  float share = 0;  // of the layers' bytes; 0 on all cards to go by their free memory
};

// The cards that the options ask for, the main one first. Throws if one that they name cannot be
// used. If they name none and there is none, it warns with the cause.
std::vector<ChosenCard> choose_cards(const EngineOptions& options);
// The same among made-up cards.
std::vector<ChosenCard> choose_cards(const GpuOptions& options,
                                     const std::vector<cuda::CardInfo>& all);

}  // namespace lathe
