#pragma once

#include <cstddef>
#include <optional>

#include "engine/plan.h"

namespace lathe {

// The pages that running requests may use between them.
size_t context_pages(const Plan& plan);
// The pages beyond those, for a budget of `cache_bytes` or else by default.
size_t further_pages(const Plan& plan, std::optional<size_t> cache_bytes);

}  // namespace lathe
