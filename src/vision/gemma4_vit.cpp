// The encoder of every Gemma 4 but the 12B: one tile of about the image's shape, and blocks like
// the text model's. Each group of patches is averaged, normalised and multiplied by one matrix. In
// the small models every matrix of a block has limits, and the large ones standardise the means.

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "vision/blocks.h"
#include "vision/families.h"
#include "vision/gemma4.h"
#include "vision/merger.h"

namespace lathe::vision {
namespace gemma4_vit {
namespace {

struct PoolerWeights {
  Weight offsets, factors;  // of each channel; both may be absent
  Affine matrix;
  size_t width = 0;
  float epsilon = 0;
};

Projector load_pooler(const PoolerWeights& weights, Device& owner) {
  const size_t width = weights.width;
  const auto offsets = std::make_shared<const Constant>(owner, weights.offsets.values());
  const auto factors = std::make_shared<const Constant>(owner, weights.factors.values());
  const std::shared_ptr<Norm> norm = owner.load_norm(fixed_norm(width, weights.epsilon));
  const std::shared_ptr<Linear> matrix = load_linear(owner, weights.matrix);
  return [=](Device& device, Rows groups, Rows out) {
    const std::unique_ptr<Buffer> memory = device.new_buffer();
    const Rows means = memory->reserve(groups.count, width);
    add_means(device, groups, std::sqrt(static_cast<float>(width)), means);
    if (offsets->rows.count != 0) {
      std::vector<RowMove> to_each(means.count);
      for (uint32_t row = 0; row < to_each.size(); ++row) to_each[row] = {0, row, -1};
      device.add_rows(offsets->rows, to_each, means);
      device.multiply(factors->rows.repeated(means.count), means);
    }
    device.project({means, norm.get()}, {{*matrix, out}});
  };
}

TowerShape read_shape(const Settings& settings, const gemma4::Sides& sides) {
  TowerShape shape = read_sizes(
      settings, {.width = 768, .hidden = 3072, .heads = 12, .blocks = 16, .patch = sides.patch});
  shape.merge = sides.pooling;
  shape.epsilon = settings.positive(gemma4::kEpsilonKey).value_or(1e-6);
  shape.rotation = Rotation::kQuarters;
  shape.rope_base = 100;
  shape.normalises_values = true;
  shape.scales_scores = false;
  require_activation(settings, "gelu_pytorch_tanh", "hidden_activation");
  require_rope_base(settings, shape.rope_base);
  for (const auto& [name, wanted] :
       {std::pair{"num_key_value_heads", shape.heads}, {"head_dim", shape.head_size()}}) {
    const Name key{"", fmt::format("vision_config.{}", name)};
    if (settings.count(key).value_or(wanted) != wanted)
      settings.refuse(key, fmt::format("must be {}, the only one that lathe runs here", wanted));
  }
  return shape;
}

// A folder's config says so, and a GGUF only has the tensors.
bool has_feature(const Checkpoint& checkpoint, const char* gguf_tensor, const char* folder_key) {
  return Settings(checkpoint)
      .flag({"", folder_key})
      .value_or(checkpoint.find(gguf_tensor) != nullptr);
}

void declare_embedding(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  TowerWeights& tower = encoder.tower;
  const size_t width = tower.shape.width;
  const size_t side = tower.shape.patch;
  const Name patch = (root + Name{"patch_embd", "patch_embedder.input_proj"}).weight();
  const std::vector kernel{width, Image::kChannels, side, side};
  const Order pixels = gemma4::pixel_order(encoder);
  tower.patch = require_weight(
      manifest, patch,
      pixels.is_plain() ? kernel : std::vector{width, Image::kChannels * side * side});
  tower.patch.inputs = pixels;
  encoder.rearranged[patch.gguf] = {{}, kernel, pixels};
  const Name table = root + Name{"position_embd.weight", "patch_embedder.position_embedding_table"};
  const size_t length = stored_extent(manifest.checkpoint(), table, 1);
  gemma4::take_positions(manifest.require(table, {2, length, width}), length, {}, tower);
}

BlockModules block_modules(const Checkpoint& checkpoint, const Name& root) {
  return {.prefix = root.folder + "encoder.layers.",
          .attention_norm = "input_layernorm",
          .query = "self_attn.q_proj",
          .key = "self_attn.k_proj",
          .value = "self_attn.v_proj",
          .query_norm = "self_attn.q_norm",
          .key_norm = "self_attn.k_norm",
          .attention_out = "self_attn.o_proj",
          .after_attention = "post_attention_layernorm",
          .feed_norm = "pre_feedforward_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj",
          .after_feed = "post_feedforward_layernorm",
          .within_matrix = ".linear",
          .norms_have_biases = false,
          .matrices_have_biases = false,
          .matrices_have_limits = has_feature(checkpoint, "v.blk.0.attn_q.input_min",
                                              "vision_config.use_clipped_linears")};
}

void declare_pooler(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  PoolerWeights weights;
  weights.width = encoder.tower.shape.width;
  weights.epsilon = encoder.tower.shape.epsilon;
  if (has_feature(manifest.checkpoint(), "v.std_bias", "vision_config.standardize")) {
    weights.offsets = manifest.require(root + Name{"std_bias", "std_bias"}, {weights.width});
    weights.factors = manifest.require(root + Name{"std_scale", "std_scale"}, {weights.width});
  }
  weights.matrix = gemma4::require_projection(encoder);
  encoder.load_projector = std::bind_front(load_pooler, weights);
}

// The model takes each level that it is handed to twice that, less one.
PixelScale centred(PixelScale scale) {
  for (size_t channel = 0; channel < Image::kChannels; ++channel) {
    scale.deviation[channel] /= 2;
    scale.mean[channel] += scale.deviation[channel];
  }
  return scale;
}

}  // namespace
}  // namespace gemma4_vit

Encoder describe_gemma4_vit(const Checkpoint& checkpoint) {
  Encoder encoder = gemma4::begin_encoder(checkpoint);
  encoder.name = "Gemma 4's ViT";
  encoder.projector_types = {"gemma4v"};
  const Settings settings(checkpoint);
  const gemma4::Sides sides = gemma4::read_sides(settings);
  TowerShape& shape = encoder.tower.shape;
  shape = gemma4_vit::read_shape(settings, sides);
  check_shape(checkpoint, shape);
  const Name root{
      "v.", stored_prefix(checkpoint, "patch_embedder.input_proj.weight", "model.vision_tower.")};
  gemma4_vit::declare_embedding(root, encoder);
  declare_blocks(gemma4_vit::block_modules(checkpoint, root), encoder.manifest, encoder.tower);
  gemma4_vit::declare_pooler(root, encoder);
  shape.pixels = gemma4_vit::centred(gemma4::declare_cutter(sides, encoder));
  return encoder;
}

}  // namespace lathe::vision
