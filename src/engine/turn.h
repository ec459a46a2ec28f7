#pragma once

#include <chrono>
#include <functional>

#include "engine/runner.h"
#include "engine/scheduler.h"

// A turn is a step whose sequences are `Job`s, from its submission to its results.
namespace lathe {

// If `stopping` turns true, or most rows are of cancelled jobs, it breaks off after `grace` and
// returns false: no job has then moved on.
bool start_turn(Runner& runner, Scheduler::Step& step, std::chrono::milliseconds grace,
                const std::function<bool()>& stopping);
// Hands each job its results. The step is the oldest that was started.
void finish_turn(Runner& runner, const Scheduler::Step& step);

}  // namespace lathe
