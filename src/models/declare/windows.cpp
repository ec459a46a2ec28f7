#include "models/declare/windows.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace lathe {

std::vector<size_t> read_listed_windows(Declaration& model, size_t size,
                                        const std::function<bool(size_t layer)>& sees_all,
                                        LayerKinds in_folder) {
  const Settings& stated = model.stated;
  const Json list = stated.value(kWindowListKey);
  const Json local = stated.from_gguf() ? Json(true) : Json(in_folder.local);
  const Json global = stated.from_gguf() ? Json(false) : Json(in_folder.global);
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

std::vector<size_t> read_windows(Declaration& model, size_t usual_period) {
  const Settings& stated = model.stated;
  const Name period_key{kWindowListKey.gguf, "sliding_window_pattern"};
  const size_t size = stated.count(kWindowSizeKey, stated.from_gguf() ? 0 : 1).value_or(0);
  std::vector<size_t> windows = read_listed_windows(model, size, [&](size_t layer) {
    return (layer + 1) % stated.count(period_key).value_or(usual_period) == 0;
  });
  keep_windows(model, windows, kWindowSizeKey, period_key);
  return windows;
}

void keep_windows(Declaration& model, std::vector<size_t> windows, const Name& size_key,
                  const Name& period_key) {
  const size_t context = model.dimensions().trained_context;
  model.keep_in_gguf([=, stated = model.stated, windows = std::move(windows)](GgufSettings& gguf) {
    const size_t size = size_key.gguf.empty() ? 0 : windows.front();
    const bool has_period = !period_key.gguf.empty();
    size_t period = 1;
    while (period <= windows.size() && (!has_period || windows[period - 1] != 0)) ++period;
    for (size_t layer = 0; layer < windows.size(); ++layer) {
      if (windows[layer] == ((layer + 1) % period == 0 ? 0 : size)) continue;
      stated.refuse(
          {"", "sliding_window"},
          "is used in a way that a GGUF of this family cannot express; run the folder as it is");
    }
    if (size == 0) return;
    gguf.set_count(size_key, size);
    if (has_period) {
      gguf.set_count(period_key, period);
    } else if (size < context) {
      gguf.unread_elsewhere.push_back(size_key.folder);
    }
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
