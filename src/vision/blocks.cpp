#include "vision/blocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace lathe::vision {
namespace {

// An infinity stands for no limit here, and `convert` would take it for damage.
float finite_limit(float stored) {
  return std::clamp(stored, std::numeric_limits<float>::lowest(),
                    std::numeric_limits<float>::max());
}

Weight require_limit(Manifest& manifest, const Name& name) {
  const Checkpoint& checkpoint = manifest.checkpoint();
  const Tensor* tensor = checkpoint.find(name.in(checkpoint.container()));
  const bool is_scalar = tensor != nullptr && tensor->shape.empty();
  const Stored stored{.value_of = finite_limit};
  return manifest.require(name, std::vector<size_t>(is_scalar ? 0 : 1, 1), {stored, stored});
}

// Declares the modules of one block. Each gives nothing for a name that the family lacks.
struct BlockReader {
  const BlockModules& modules;
  Manifest& manifest;
  Name prefix;

  Affine norm(const Name& name, size_t size) const {
    if (name.folder.empty()) return {};
    return modules.norms_have_biases ? require_affine(manifest, prefix + name, {size})
                                     : require_matrix(manifest, prefix + name, {size});
  }

  Affine matrix(const Name& name, size_t outputs, size_t inputs) const {
    if (name.folder.empty()) return {};
    const Name inner = prefix + name + Name{"", modules.within_matrix};
    Affine affine = modules.matrices_have_biases
                        ? require_affine(manifest, inner, {outputs, inputs})
                        : require_matrix(manifest, inner, {outputs, inputs});
    if (!modules.matrices_have_limits) return affine;
    for (const char* limit : {".input_min", ".input_max", ".output_min", ".output_max"})
      affine.limits.push_back(require_limit(manifest, prefix + name + Name{limit, limit}));
    return affine;
  }
};

}  // namespace

// The order of the declarations is part of a projector's identity, which saved pages are named by.
void declare_blocks(const BlockModules& modules, Manifest& manifest, TowerWeights& tower) {
  const TowerShape& shape = tower.shape;
  const size_t width = shape.width;
  const Name up{modules.swaps_up_and_down ? "ffn_down" : "ffn_up", modules.up};
  const Name down{modules.swaps_up_and_down ? "ffn_up" : "ffn_down", modules.down};
  for (size_t i = 0; i < shape.blocks; ++i) {
    const Name prefix{fmt::format("v.blk.{}.", i), fmt::format("{}{}.", modules.prefix, i)};
    const BlockReader read{modules, manifest, prefix};
    TowerBlockWeights& block = tower.blocks.emplace_back();
    block.attention_norm = read.norm({"ln1", modules.attention_norm}, width);
    if (const Affine fused = read.matrix({"attn_qkv", modules.fused}, 3 * width, width);
        fused.weight) {
      block.query = fused.part(0, 3);
      block.key = fused.part(1, 3);
      block.value = fused.part(2, 3);
    } else {
      block.query = read.matrix({"attn_q", modules.query}, width, width);
      block.key = read.matrix({"attn_k", modules.key}, width, width);
      block.value = read.matrix({"attn_v", modules.value}, width, width);
    }
    block.query_norm = read.norm({"attn_q_norm", modules.query_norm}, shape.head_size());
    block.key_norm = read.norm({"attn_k_norm", modules.key_norm}, shape.head_size());
    block.attention_out = read.matrix({"attn_out", modules.attention_out}, width, width);
    block.after_attention = read.norm({"attn_post_norm", modules.after_attention}, width);
    block.feed_norm = read.norm({"ln2", modules.feed_norm}, width);
    block.gate = read.matrix({"ffn_gate", modules.gate}, shape.hidden, width);
    block.up = read.matrix(up, shape.hidden, width);
    block.down = read.matrix(down, width, shape.hidden);
    block.after_feed = read.norm({"ffn_post_norm", modules.after_feed}, width);
  }
}

}  // namespace lathe::vision
