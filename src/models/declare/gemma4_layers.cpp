// How Gemma 4's two containers say what each of its layers is like.
#include "models/declare/gemma4_layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "models/declare/attention.h"
#include "models/declare/feed_forward.h"
#include "models/declare/rope.h"
#include "models/declare/windows.h"

namespace lathe::gemma4 {
namespace {

const Name kOverridesKey{"", "per_layer_config"};
const Name kSharingKey{"attention.shared_kv_layers", "num_kv_shared_layers"};

// Newer folders say by layer which settings are not the model's own.
Name overridden(const Settings& stated, size_t layer, const Name& key) {
  const Json overrides = stated.value(kOverridesKey);
  for (const auto& entry : overrides.items()) {
    if (read_decimal<size_t>(entry.key()) != layer) continue;
    const Name own{"", fmt::format("{}.{}.", kOverridesKey.folder, entry.key())};
    for (const auto& setting : entry.value().items()) {
      if (setting.key() == "head_dim" || setting.key() == kKvHeadsKey.folder) continue;
      stated.refuse(own + Name{"", setting.key()}, "cannot differ from layer to layer in lathe");
    }
    return stated.first_stated(own + key, key);
  }
  return key;
}

AttentionShape read_shape(const Settings& stated, size_t layer, bool is_global) {
  Name size_key{is_global ? "attention.key_length" : "attention.key_length_swa", "head_dim"};
  Name kv_key = kKvHeadsKey;
  if (!stated.from_gguf() && stated.mentions(kOverridesKey)) {
    size_key = overridden(stated, layer, size_key);
    kv_key = overridden(stated, layer, kv_key);
  } else if (is_global) {
    size_key.folder = "global_head_dim";
    if (stated.flag(kKeysAsValuesKey).value_or(false))
      kv_key = stated.first_stated({"", "num_global_key_value_heads"}, kv_key);
  }
  const AttentionShape shape{stated.required_count(kHeadsKey), stated.count_in_layer(kv_key, layer),
                             stated.required_count(size_key)};
  check_attention_shape(stated, shape, kv_key, size_key);
  return shape;
}

// Of the layers with a window, or of the others.
AttentionShape read_common_shape(const Settings& stated, const std::vector<size_t>& windows,
                                 size_t window) {
  const size_t first = std::find(windows.begin(), windows.end(), window) - windows.begin();
  if (first == windows.size())
    stated.refuse(kWindowListKey, "must have layers both with a window and without one");
  const AttentionShape shape = read_shape(stated, first, window == 0);
  for (size_t layer = first + 1; layer < windows.size(); ++layer) {
    if (windows[layer] != window) continue;
    const AttentionShape own = read_shape(stated, layer, window == 0);
    if (own.kv_heads == shape.kv_heads && own.head_size == shape.head_size) continue;
    stated.refuse({kKvHeadsKey.gguf, kOverridesKey.folder},
                  "must give the same heads to all layers of one kind");
  }
  return shape;
}

GroupedAttention read_global_attention(Declaration& model, const AttentionShape& shape) {
  const Name kind{"", "rope_parameters.full_attention.rope_type"};
  if (!model.stated.from_gguf() && model.stated.text(kind) != "proportional")
    model.stated.refuse(kind, "must be proportional, as in every published Gemma 4");
  GroupedAttention global;
  global.shape = shape;
  global.scale = 1;
  global.rope = read_rope(model, shape.head_size, "rope_parameters.full_attention");
  global.value_norm = fixed_norm(shape.head_size, model.epsilon);
  return global;
}

GroupedAttention read_local_attention(Declaration& model, const AttentionShape& shape,
                                      size_t window) {
  const Name key{"rope.dimension_count_swa", ""};
  if (model.stated.count(key).value_or(shape.head_size) != shape.head_size)
    model.stated.refuse(key, "rotates only part of each head, which this family does not do");
  GroupedAttention local;
  local.shape = shape;
  local.scale = 1;
  local.window = window;
  local.rope = read_window_rope(model, shape.head_size);
  local.value_norm = fixed_norm(shape.head_size, model.epsilon);
  return local;
}

// The last of the first `storing` layers that is of this one's kind.
size_t find_source(const Settings& stated, const std::vector<size_t>& windows, size_t storing,
                   size_t layer) {
  for (size_t source = storing; source-- > 0;) {
    if (windows[source] == windows[layer]) return source;
  }
  stated.refuse(
      kSharingKey,
      fmt::format("makes layer {} share a KV cache, but no earlier layer of its kind has one",
                  layer));
}

void write_layers(const std::vector<LayerSettings>& layers, size_t storing, GgufSettings& gguf) {
  std::vector<int32_t> kv_heads;
  std::vector<int32_t> hidden;
  bool shares_as_usual = true;
  for (const auto& [attention, source, feed_forward] : layers) {
    const bool is_local = attention.window != 0;
    for (const std::string key :
         {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
      gguf.set_count({is_local ? key + "_swa" : key, ""}, attention.shape.head_size);
    }
    kv_heads.push_back(static_cast<int32_t>(attention.shape.kv_heads));
    hidden.push_back(static_cast<int32_t>(feed_forward.hidden));
    shares_as_usual &= !source || *source + (is_local ? 2 : 1) == storing;
  }
  gguf.set_count(kHeadsKey, layers.front().attention.shape.heads);
  gguf.keys.set(kKvHeadsKey.gguf, std::move(kv_heads));
  gguf.keys.set(kFeedForwardKey.gguf, std::move(hidden));
  gguf.set_count(kSharingKey, layers.size() - storing);
  if (!shares_as_usual) gguf.unread_elsewhere.push_back(kSharingKey.folder);
}

}  // namespace

std::vector<LayerSettings> read_layers(Declaration& model) {
  const Settings& stated = model.stated;
  const size_t window = stated.required_count(kWindowSizeKey);
  std::vector<size_t> windows = read_listed_windows(model, window, [&](size_t layer) {
    return (layer + 1) % stated.count({kWindowListKey.gguf, ""}).value_or(6) == 0;
  });
  // transformers overrules a config that gives its last layer a window.
  if (!stated.from_gguf()) windows.back() = 0;
  keep_listed_windows(model, window, windows);
  const GroupedAttention global =
      read_global_attention(model, read_common_shape(stated, windows, 0));
  const GroupedAttention local =
      read_local_attention(model, read_common_shape(stated, windows, window), window);
  const size_t storing =
      windows.size() - std::min(stated.count(kSharingKey, 0).value_or(0), windows.size());
  const bool doubles = stated.flag({"", "use_double_wide_mlp"}).value_or(false);
  check_activation(stated, Activation::kGeluTanh);

  std::vector<LayerSettings> layers(windows.size());
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    auto& [attention, source, feed_forward] = layers[layer];
    attention = windows[layer] == 0 ? global : local;
    if (layer >= storing && !is_assistant(model.manifest().checkpoint()))
      source = find_source(stated, windows, storing, layer);
    feed_forward.activation.function = Activation::kGeluTanh;
    feed_forward.hidden =
        stated.count_in_layer(kFeedForwardKey, layer) * (source && doubles ? 2 : 1);
  }
  model.keep_in_gguf([=](GgufSettings& gguf) { write_layers(layers, storing, gguf); });
  return layers;
}

}  // namespace lathe::gemma4
