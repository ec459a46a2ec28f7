// Gemma 4 12B has no encoder. Each square of pixels that is to be a row passes two matrices, with
// norms around them and its position added between, so this is a tower without blocks.

#include <functional>

#include "vision/families.h"
#include "vision/gemma4.h"

namespace lathe::vision {
namespace gemma4_embedder {
namespace {

constexpr float kLayerNormEpsilon = 1e-5F;  // PyTorch's, which no setting changes

Projector load_projection(const NormWeights& norm_weights, const Affine& weights, Device& owner) {
  const std::shared_ptr<Norm> norm = owner.load_norm(norm_weights);
  const std::shared_ptr<Linear> matrix = load_linear(owner, weights);
  return [=](Device& device, Rows groups, Rows out) {
    device.project({groups, norm.get()}, {{*matrix, out}});
  };
}

TowerShape read_shape(const Settings& settings, const gemma4::Sides& sides) {
  TowerShape shape;
  shape.width =
      read_size(settings, {"vision.embedding_length", "vision_config.mm_embed_dim"}, 3840);
  shape.patch = sides.patch * sides.pooling;
  shape.merge = 1;
  shape.epsilon = kLayerNormEpsilon;
  return shape;
}

void declare_patch(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  TowerWeights& tower = encoder.tower;
  const size_t width = tower.shape.width;
  const size_t levels = Image::kChannels * tower.shape.patch * tower.shape.patch;
  const Name norm = root + Name{"patch_norm.1", "patch_ln1"};
  const Name matrix = root + Name{"patch_embd", "patch_dense"};
  tower.pixel_norm = require_affine(manifest, norm, {levels});
  tower.patch = require_affine(manifest, matrix, {width, levels});
  tower.patch.inputs = gemma4::pixel_order(encoder);
  encoder.rearranged[matrix.weight().gguf] = {{}, {}, tower.patch.inputs};
  for (const Name& name : {norm.weight(), norm.bias()})
    encoder.rearranged[name.gguf] = {tower.patch.inputs};
  tower.patch_norm = require_affine(manifest, root + Name{"patch_norm.2", "patch_ln2"}, {width});
}

// A folder has the rows of the two axes by turns, and a GGUF one axis after the other.
void declare_positions(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  TowerWeights& tower = encoder.tower;
  const size_t width = tower.shape.width;
  const bool is_gguf = manifest.checkpoint().container() == Container::kGguf;
  const Name name = root + Name{"position_embd.weight", "pos_embedding"};
  const size_t length = stored_extent(manifest.checkpoint(), name, is_gguf ? 1 : 0);
  const std::vector<size_t> in_gguf{2, length, width};
  const Weight table =
      manifest.require(name, is_gguf ? in_gguf : std::vector<size_t>{length, 2, width});
  const Order order = is_gguf ? Order() : Order::paired(2 * length, 2 * length);
  encoder.rearranged[name.gguf] = {order, in_gguf};
  gemma4::take_positions(table, length, order, tower);
  tower.final_norm = require_affine(manifest, root + Name{"patch_norm.3", "pos_norm"}, {width});
}

}  // namespace
}  // namespace gemma4_embedder

Encoder describe_gemma4_embedder(const Checkpoint& checkpoint) {
  Encoder encoder = gemma4::begin_encoder(checkpoint);
  encoder.name = "Gemma 4's embedder";
  encoder.projector_types = {"gemma4uv"};
  const Settings settings(checkpoint);
  const gemma4::Sides sides = gemma4::read_sides(settings);
  const float epsilon = settings.positive(gemma4::kEpsilonKey).value_or(1e-6);
  TowerShape& shape = encoder.tower.shape;
  shape = gemma4_embedder::read_shape(settings, sides);
  const Name root{"v.", stored_prefix(checkpoint, "patch_dense.weight", "model.vision_embedder.")};
  gemma4_embedder::declare_patch(root, encoder);
  gemma4_embedder::declare_positions(root, encoder);
  const Affine projection = gemma4::require_projection(encoder);
  encoder.load_projector = std::bind_front(gemma4_embedder::load_projection,
                                           fixed_norm(shape.width, epsilon), projection);
  shape.pixels = gemma4::declare_cutter(sides, encoder);
  // A GGUF states the publisher's settings, and not the tower's.
  encoder.keep_count(kPatchKey, sides.patch);
  encoder.keep_count(gemma4::kPoolingKey, sides.pooling);
  encoder.own_keys.set("clip." + gemma4::kEpsilonKey.gguf, epsilon);
  return encoder;
}

}  // namespace lathe::vision
