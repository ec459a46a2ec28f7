#pragma once

#include <functional>
#include <vector>

#include "models/declare/declaration.h"
#include "parts/rope.h"

// For families in which some layers see only a window, and the others every position.
namespace lathe {

inline const Name kWindowSizeKey{"attention.sliding_window", "sliding_window"};
inline const Name kWindowListKey{"attention.sliding_window_pattern", "layer_types"};

// Each layer's window of `size`, or 0 for none. `sees_all` decides if the file has no list.
std::vector<size_t> read_listed_windows(Declaration& model, size_t size,
                                        const std::function<bool(size_t layer)>& sees_all);

// For a family whose GGUFs have that list.
void keep_listed_windows(Declaration& model, size_t size, const std::vector<size_t>& windows);

// For the layers with a window, if they have a RoPE of their own.
RopeSettings read_window_rope(Declaration& model, size_t head_size);

}  // namespace lathe
