#pragma once

#include "layers/rope.h"
#include "models/gguf_settings.h"
#include "models/manifest.h"
#include "models/settings.h"

namespace lathe {

// Reads the base and the scaling (linear, Llama 3 or YaRN), and refuses any other kind.
RopeSettings read_rope_settings(const Settings& settings, Manifest& manifest, size_t head_size,
                                size_t context);

void write_rope_settings(const Settings& settings, const RopeSettings& rope, GgufSettings& gguf);

}  // namespace lathe
