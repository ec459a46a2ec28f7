// The encoder of Qwen3.5 and later: one tile of about the image's shape, rotary positions on top of
// a resampled table, and a two-layer projector over 2 x 2 patches. The text model turns the rows by
// their places in the grid.

#include <algorithm>
#include <cmath>
#include <functional>

#include "vision/blocks.h"
#include "vision/families.h"
#include "vision/frames.h"
#include "vision/image_settings.h"
#include "vision/merger.h"
#include "vision/resize.h"

namespace lathe::vision {
namespace qwen_vit {
namespace {

// The publisher's limits, which llama.cpp's files leave out.
constexpr size_t kUsualLeastRows = 64;
constexpr size_t kUsualMostRows = 16384;

struct Grid {
  size_t width;
  size_t height;

  size_t rows() const { return width * height; }
};

// Stretches an image to whole groups, keeping its area within the limits.
struct Cutter {
  size_t group_side;
  size_t min_pixels;
  size_t max_pixels;

  // The order of the operations decides how a side rounds, and is the publisher's.
  Grid usual_grid(const Image& image) const {
    const double area = image.width * image.height;
    const auto each_side = [&](const auto& groups) {
      return Grid{static_cast<size_t>(groups(image.width)),
                  static_cast<size_t>(groups(image.height))};
    };
    const Grid nearest = each_side([&](double side) { return std::nearbyint(side / group_side); });
    const size_t pixels = nearest.rows() * group_side * group_side;
    if (pixels > max_pixels) return shrunk(image, max_pixels);
    if (pixels >= min_pixels) return nearest;
    const double factor = std::sqrt(min_pixels / area);
    return each_side([&](double side) { return std::ceil(side * factor / group_side); });
  }

  Grid shrunk(const Image& image, size_t pixels) const {
    const double divisor = std::sqrt(static_cast<double>(image.width * image.height) / pixels);
    return {std::max<size_t>(image.width / divisor / group_side, 1),
            std::max<size_t>(image.height / divisor / group_side, 1)};
  }

  // A sliver keeps one group on its short side, so its long side is cut to the limit too.
  Grid grid_for(const Image& image, size_t max_rows) const {
    const Grid usual = usual_grid(image);
    if (usual.rows() <= max_rows) return usual;
    const Grid less = shrunk(image, max_rows * group_side * group_side);
    return {std::min(less.width, max_rows), std::min(less.height, max_rows)};
  }

  PreparedImage operator()(const Image& image, size_t max_rows, const Delimiters& marks) const {
    const Grid grid = grid_for(image, max_rows);
    PreparedImage prepared;
    prepared.tiles.push_back(
        resize(image, grid.width * group_side, grid.height * group_side, Filter::kBicubic));
    prepared.rows = grid.rows();
    prepared.columns = grid.width;
    prepared.framing = marks.around(prepared.rows);
    return prepared;
  }
};

TowerShape read_shape(const Settings& settings) {
  TowerShape shape =
      read_sizes(settings, {.width = 1152, .hidden = 4304, .heads = 16, .blocks = 27, .patch = 16},
                 "num_heads", "depth");
  shape.merge = settings.count(kSpatialMergeKey).value_or(2);
  shape.epsilon = settings.positive({"vision.attention.layer_norm_epsilon", ""}).value_or(1e-6);
  shape.rotation = Rotation::kHalves;
  shape.resampling = Resampling::kAlignedBilinear;
  require_activation(settings);
  require_two_frames(settings);
  require_rope_base(settings, shape.rope_base);
  return shape;
}

void declare_tower(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  TowerWeights& tower = encoder.tower;
  const size_t width = tower.shape.width;
  declare_two_frames(root + Name{"patch_embd", "patch_embed.proj"}, encoder);
  const Name table = (root + Name{"position_embd", "pos_embed"}).weight();
  const auto side = static_cast<size_t>(std::sqrt(stored_extent(manifest.checkpoint(), table, 0)));
  tower.shape.table_rows = tower.shape.table_columns = side;
  tower.positions = manifest.require(table, {side * side, width});
  declare_blocks({.prefix = root.folder + "blocks.",
                  .attention_norm = "norm1",
                  .fused = "attn.qkv",
                  .attention_out = "attn.proj",
                  .feed_norm = "norm2",
                  .up = "mlp.linear_fc1",
                  .down = "mlp.linear_fc2"},
                 manifest, tower);
  tower.final_norm = require_affine(manifest, root + Name{"post_ln", "merger.norm"}, {width});
}

void declare_merger(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  const size_t joined = encoder.tower.shape.group_width();
  const Name second{"mm.2", root.folder + "merger.linear_fc2"};
  encoder.output_width = stored_extent(manifest.checkpoint(), second.weight(), 0);
  MergerWeights weights;
  weights.first =
      require_affine(manifest, {"mm.0", root.folder + "merger.linear_fc1"}, {joined, joined});
  weights.second = require_affine(manifest, second, {encoder.output_width, joined});
  encoder.load_projector = std::bind_front(load_merger, weights);
}

void declare_cutter(const ImageSettings& images, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  images.expect_usual_steps(Filter::kBicubic);
  images.expect("/patch_size", std::to_string(shape.patch));
  images.expect("/merge_size", std::to_string(shape.merge));
  const auto read_limit = [&](const Name& key, const char* later_key, size_t usual_rows) {
    const size_t usual =
        std::min(usual_rows * shape.group_side() * shape.group_side(), kMaxImagePixels);
    const size_t pixels = images.count(key).value_or(images.count({"", later_key}).value_or(usual));
    encoder.keep_count(key, pixels);
    return pixels;
  };
  const Cutter cutter{
      shape.group_side(),
      read_limit({"vision.image_min_pixels", "/min_pixels"}, "/size/shortest_edge",
                 kUsualLeastRows),
      read_limit({"vision.image_max_pixels", "/max_pixels"}, "/size/longest_edge", kUsualMostRows)};
  encoder.preprocess = cutter;
  encoder.count_rows = [cutter](const Image& image, size_t max_rows) {
    return cutter.grid_for(image, max_rows).rows();
  };
  encoder.keep_count(kSpatialMergeKey, shape.merge);
}

}  // namespace
}  // namespace qwen_vit

Encoder describe_qwen_vit(const Checkpoint& checkpoint) {
  Encoder encoder(checkpoint);
  encoder.name = "Qwen's ViT";
  encoder.projector_types = {"qwen3vl_merger"};
  encoder.text_families = {"qwen35", "qwen35moe", "qwen4", "qwen4exp"};
  encoder.alpha = Alpha::kOverWhite;
  encoder.delimiters = {{"<|vision_start|>", "<|image_pad|>", "<|vision_end|>"}};
  TowerShape& shape = encoder.tower.shape;
  shape = qwen_vit::read_shape(Settings(checkpoint));
  check_shape(checkpoint, shape);
  const Name root{"v.", stored_prefix(checkpoint, "patch_embed.proj.weight", "model.visual.")};
  qwen_vit::declare_tower(root, encoder);
  qwen_vit::declare_merger(root, encoder);
  const ImageSettings images(checkpoint);
  shape.pixels = images.pixel_scale();
  qwen_vit::declare_cutter(images, encoder);
  return encoder;
}

}  // namespace lathe::vision
