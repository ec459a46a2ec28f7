#pragma once

#include <optional>
#include <string>

#include "engine/plan/card_plan.h"

namespace lathe {

// Why a plan does not fit its cards.
struct CardShortage {
  std::string message;  // names the fullest card, and the flags that would each help
  // If most of the context would fit, the plan for that much.
  std::optional<Plan> shorter;
};

std::optional<CardShortage> find_shortage(const CardPlanner& planner, const Plan& plan,
                                          EngineOptions options);

// The plan to load. It warns if that has a shorter context than was asked for, and throws if there
// is none.
Plan settle_card_plan(const CardPlanner& planner, const EngineOptions& options);

}  // namespace lathe
