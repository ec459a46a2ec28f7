#pragma once

#include "parts/grouped_attention.h"

namespace lathe {

// For a part that `is_two_way`. Its keys and values lie in the batch's `TextCache`.
std::unique_ptr<LoadedPart> load_two_way(const GroupedAttention& part, PartLoader& loader);

}  // namespace lathe
