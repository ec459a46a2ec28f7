#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/metadata.h"
#include "formats/tensor.h"

// What the published BitNet files need when they are opened.
namespace lathe {

// Whether a config.json's `quant_method` is "bitnet".
bool has_bitnet_quantization(const Json& config);

// Moves each `weight_scale` out of the list and into its packed matrix, as a multiplier.
void attach_weight_scales(const Json& config, std::string_view source,
                          std::vector<Tensor>& tensors);

// Reads the scales that end I2_S tensors.
void read_i2s_scales(std::vector<Tensor>& tensors);

// Supplies what Microsoft's GGUF of BitNet b1.58 lacks, and says what that was.
std::vector<std::string> repair_bitnet_keys(Metadata& keys);

}  // namespace lathe
