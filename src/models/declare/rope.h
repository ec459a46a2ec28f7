#pragma once

#include <string_view>

#include "models/declare/declaration.h"

namespace lathe {

inline const Name kRopeDivisorsName{"rope_freqs.weight", ""};

// Reads the base and the scaling (linear, Llama 3, YaRN or proportional) for heads of that size,
// and refuses any other kind. `object` is where a folder has them, unless it has the older
// `rope_theta` and `rope_scaling`.
RopeSettings read_rope(Declaration& model, size_t head_size,
                       std::string_view object = "rope_parameters");

// In latent attention, a scaled RoPE also sharpens the scores of the channels that it does not
// turn. Returns that factor, and completes what `read_rope` gave.
float read_score_factor(Declaration& model, RopeSettings& rope);

// For a family with M-RoPE, whose pairs turn by an image's time, row and column in turn. In a text
// all three are the position.
void read_rope_axes(Declaration& model, RopeSettings& rope);

// What YaRN multiplies queries and keys by, for a context that is stretched by `factor`.
double yarn_magnitude(double factor, double weight = 1);

}  // namespace lathe
