#pragma once

#include <functional>
#include <vector>

#include "models/declare/declaration.h"
#include "parts/rope.h"

// For families in which some layers see only a window, and the others every position.
namespace lathe {

inline const Name kWindowSizeKey{"attention.sliding_window", "sliding_window"};
inline const Name kWindowListKey{"attention.sliding_window_pattern", "layer_types"};

// What a folder's list calls the two kinds of layer.
struct LayerKinds {
  const char* local = "sliding_attention";
  const char* global = "full_attention";
};

// Each layer's window of `size`, or 0 for none. `sees_all` decides if the file has no list.
std::vector<size_t> read_listed_windows(Declaration& model, size_t size,
                                        const std::function<bool(size_t layer)>& sees_all,
                                        LayerKinds in_folder = {});

// For a family whose GGUFs have that list.
void keep_listed_windows(Declaration& model, size_t size, const std::vector<size_t>& windows);

// For each layer, with 0 for none: from a list, or else from a period whose last layer sees all.
std::vector<size_t> read_windows(Declaration& model, size_t usual_period);

// `windows` has one for each layer, with 0 for none. A GGUF states their size under the first key,
// and under the second that every Nth layer has none. Converting refuses what the keys cannot say.
void keep_windows(Declaration& model, std::vector<size_t> windows, const Name& size_key = {},
                  const Name& period_key = {});

// For the layers with a window, if they have a RoPE of their own.
RopeSettings read_window_rope(Declaration& model, size_t head_size);

}  // namespace lathe
