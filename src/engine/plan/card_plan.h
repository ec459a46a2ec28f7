#pragma once

#include <string>
#include <vector>

#include "engine/plan/card_choice.h"
#include "engine/plan/layer_sizes.h"
#include "engine/plan/plan.h"

namespace lathe {

// A context that the plan chooses is a multiple of this.
constexpr size_t kContextStep = 1024;

bool all_fit(const std::vector<CardShare>& shares);

// Shares a model out among cards and the CPU. The cards need not exist.
class CardPlanner {
 public:
  CardPlanner(const Architecture& architecture, std::vector<ChosenCard> cards,
              size_t available_bytes, size_t projector_bytes = 0);

  // What the options leave open is chosen to fit. The rest may not.
  Plan plan(const EngineOptions& options) const;
  // Warns of each --override-tensor that asks for more than keeping experts in RAM.
  void warn_of_overrides(const GpuOptions& options) const;

 private:
  // What the options may leave open.
  struct Choice {
    size_t layers;                         // on the cards
    std::vector<bool> in_ram;              // by layer, of its experts
    DraftFootprint draft = {};             // if it is on the main card
    std::vector<CacheLayout> caches = {};  // by layer
  };

  Plan plan_as_asked(const EngineOptions& options) const;
  Choice first_choice(const EngineOptions& options) const;
  void make_room(Choice& choice, const Plan& whole) const;
  size_t streamed_rows(const Choice& choice, const Plan& whole, const GpuOptions& options) const;
  // For a plan of the whole model, with each cache counted `times`.
  std::vector<CardShare> share_out(const Choice& choice, const Plan& whole, double times = 1) const;
  bool fits(const Choice& choice, const Plan& whole, double times = 1) const;
  void size_cache(const Choice& choice, const Plan& in_ram, const EngineOptions& options,
                  Plan& whole) const;

  const Architecture& architecture_;
  LayerSizes sizes_;
  std::vector<ChosenCard> cards_;
  size_t available_bytes_;
  size_t projector_bytes_;
};

}  // namespace lathe
