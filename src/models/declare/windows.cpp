#include "models/declare/windows.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace lathe {

std::vector<size_t> read_listed_windows(Declaration& model, size_t size,
                                        const std::function<bool(size_t layer)>& sees_all) {
  const Settings& stated = model.stated;
  const Json list = stated.value(kWindowListKey);
  const Json local = stated.from_gguf() ? Json(true) : Json("sliding_attention");
  const Json global = stated.from_gguf() ? Json(false) : Json("full_attention");
  std::vector<size_t> windows(model.dimensions().layers);
  for (size_t layer = 0; layer < windows.size(); ++layer) {
    if (!list.is_array()) {
      windows[layer] = sees_all(layer) ? 0 : size;
    } else if (list.size() == windows.size() && (list[layer] == local || list[layer] == global)) {
      windows[layer] = list[layer] == local ? size : 0;
    } else {
      stated.refuse(kWindowListKey,
                    fmt::format("must have {} or {} for each layer", local.dump(), global.dump()));
    }
  }
  return windows;
}

void keep_listed_windows(Declaration& model, size_t size, const std::vector<size_t>& windows) {
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_count(kWindowSizeKey, size);
    gguf.keys.set(kWindowListKey.gguf, std::vector<bool>(windows.begin(), windows.end()));
  });
}

RopeSettings read_window_rope(Declaration& model, size_t head_size) {
  const Settings& stated = model.stated;
  const Name kind{"", "rope_parameters.sliding_attention.rope_type"};
  if (stated.text(kind).value_or("default") != "default") {
    stated.refuse(kind, "must be default, since lathe scales only the other layers' RoPE");
  }
  const Name key{"rope.freq_base_swa", "rope_local_base_freq"};
  const double base = stated.positive({"", "rope_parameters.sliding_attention.rope_theta"})
                          .value_or(stated.positive(key).value_or(10000));
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_number(key, base); });
  return {.channels = head_size, .base = base};
}

}  // namespace lathe
