#pragma once

#include <chrono>
#include <functional>

#include "engine/runner.h"
#include "engine/scheduler.h"

namespace lathe {

// Runs a step whose sequences are `Job`s, and hands each its results. If `stopping` turns true, or
// most rows are of cancelled jobs, it breaks off after `grace` and returns false: no job has then
// moved on.
bool take_turn(Runner& runner, Scheduler::Step& step, std::chrono::milliseconds grace,
               const std::function<bool()>& stopping);

}  // namespace lathe
