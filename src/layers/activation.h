#pragma once

#include <string_view>

#include "layers/matrices.h"
#include "layers/rows.h"

namespace lathe {

enum class Activation { kSilu, kRelu2, kGeluTanh };

// As a config.json has it.
std::string_view name_of(Activation activation);

// Sets the tile's part of `out` to activation(gates) * ups. Both factors are laid out as
// `Matrices::multiply` leaves them.
void activate_tile(const kernels::Kernels& kernels, Activation activation, const Tile& tile,
                   const float* gates, const float* ups, Rows out);

}  // namespace lathe
