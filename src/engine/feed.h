#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "engine/runner.h"

namespace lathe {

// Gets the logits that follow `tokens[index]`. Calls come side by side from the runner's threads.
using LogitsHandler = std::function<void(size_t index, std::span<const float> logits)>;

// Computes `tokens` as the positions from `position` on of the runner's only sequence, whose
// earlier positions were fed before. Reads out the last `readouts` of them, for `handle` if any.
// For `likeliest`, see `Row`.
void feed(Runner& runner, std::span<const Token> tokens, size_t position, size_t readouts = 0,
          const LogitsHandler& handle = {}, uint8_t likeliest = 0);

}  // namespace lathe
