#include "vision/siglip.h"

#include "vision/blocks.h"

namespace lathe::vision {

size_t read_tile_side(const Settings& settings) { return read_size(settings, kTileSideKey, 224); }

TowerShape read_siglip_shape(const Settings& settings, const TowerShape& usual) {
  TowerShape shape = read_sizes(settings, usual);
  shape.epsilon =
      settings.positive({"vision.attention.layer_norm_epsilon", "vision_config.layer_norm_eps"})
          .value_or(1e-6);
  // Pixels beyond the last whole patch are not seen.
  shape.table_rows = shape.table_columns = read_tile_side(settings) / shape.patch;
  require_activation(settings);
  return shape;
}

void declare_siglip(Manifest& manifest, TowerWeights& tower) {
  const Checkpoint& checkpoint = manifest.checkpoint();
  const TowerShape& shape = tower.shape;
  const size_t width = shape.width;
  const Name root{
      "v.", stored_prefix(checkpoint, "embeddings.patch_embedding.weight", "model.vision_model.")};
  tower.patch = require_affine(manifest, root + Name{"patch_embd", "embeddings.patch_embedding"},
                               {width, Image::kChannels, shape.patch, shape.patch});
  tower.positions =
      manifest.require(root + Name{"position_embd.weight", "embeddings.position_embedding.weight"},
                       {shape.table_rows * shape.table_columns, width});
  // Older GGUFs have these two names the wrong way round.
  const bool swapped =
      shape.hidden != width &&
      stored_extent(checkpoint, {"v.blk.0.ffn_down.weight", ""}, 0) == shape.hidden;
  declare_blocks({.prefix = root.folder + "encoder.layers.",
                  .attention_norm = "layer_norm1",
                  .query = "self_attn.q_proj",
                  .key = "self_attn.k_proj",
                  .value = "self_attn.v_proj",
                  .attention_out = "self_attn.out_proj",
                  .feed_norm = "layer_norm2",
                  .up = "mlp.fc1",
                  .down = "mlp.fc2",
                  .swaps_up_and_down = swapped},
                 manifest, tower);
  tower.final_norm = require_affine(manifest, root + Name{"post_ln", "post_layernorm"}, {width});
  manifest.spare({"", root.folder + "head."});
}

}  // namespace lathe::vision
