#pragma once

#include "layers/rope.h"
#include "models/gguf_settings.h"
#include "models/manifest.h"
#include "models/settings.h"

namespace lathe {

// Reads the base and the scaling (linear, Llama 3 or YaRN), and refuses any other kind. `object` is
// where a folder has them, unless it has the older `rope_theta` and `rope_scaling`.
RopeSettings read_rope_settings(const Settings& settings, std::string_view object,
                                Manifest& manifest, size_t head_size, size_t context);

void write_rope_settings(const Settings& settings, std::string_view object,
                         const RopeSettings& rope, GgufSettings& gguf);

}  // namespace lathe
