// MoonViT, the encoder of Kimi-K2.5 and GLM-5.2-Vision: one tile of the image's own shape, rotary
// positions on top of a resampled table, and a two-layer projector over 2 x 2 patches.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/strings.h"
#include "vision/blocks.h"
#include "vision/families.h"
#include "vision/image_settings.h"
#include "vision/merger.h"
#include "vision/resize.h"
#include "vision/tower.h"

namespace lathe::vision {
namespace moonvit {
namespace {

constexpr float kEpsilon = 1e-5F;
constexpr size_t kUsualPatches = 16384;
constexpr size_t kUsualSidePatches = 512;

// Shrinks an image that has too many patches, and pads it with black to whole groups.
struct Cutter {
  size_t patch;
  size_t group_side;
  size_t max_patches;
  size_t max_side_patches;

  size_t scaled(size_t side, double scale) const {
    return std::clamp<size_t>(side * scale, 1, max_side_patches * patch);
  }

  size_t rows_at(const Image& image, double scale) const {
    return divide_up(scaled(image.width, scale), group_side) *
           divide_up(scaled(image.height, scale), group_side);
  }

  // The publisher's scale, or else the largest below it that gives few enough rows.
  double scale_for(const Image& image, size_t max_rows) const {
    const double patches =
        std::max<size_t>(image.width / patch, 1) * std::max<size_t>(image.height / patch, 1);
    const double longest = max_side_patches * patch;
    double too_large = std::min(
        {1.0, std::sqrt(max_patches / patches), longest / image.width, longest / image.height});
    if (rows_at(image, too_large) <= max_rows) return too_large;
    double fitting = 0;
    for (int i = 0; i < 40; ++i) {
      const double middle = (fitting + too_large) / 2;
      (rows_at(image, middle) <= max_rows ? fitting : too_large) = middle;
    }
    return fitting;
  }

  PreparedImage operator()(const Image& image, size_t max_rows, const Delimiters& marks) const {
    const double scale = scale_for(image, max_rows);
    const Image small =
        resize(image, scaled(image.width, scale), scaled(image.height, scale), Filter::kBicubic);
    PreparedImage prepared;
    prepared.tiles.push_back(
        pad(small, round_up(small.width, group_side), round_up(small.height, group_side)));
    prepared.rows = rows_at(image, scale);
    prepared.framing = marks.around(prepared.rows);
    return prepared;
  }
};

size_t read_merge(const Settings& settings) {
  const Name key{"vision.projector.scale_factor", "vision_config.merge_kernel_size"};
  const Json sides = settings.value(key);
  if (!sides.is_array()) return settings.count(key).value_or(2);
  if (sides.size() != 2 || sides[0] != sides[1] || !sides[0].is_number_unsigned() ||
      sides[0] == 0) {
    settings.refuse(key, "must be two equal whole numbers");
  }
  return sides[0].get<size_t>();
}

TowerShape read_shape(const Settings& settings) {
  TowerShape shape =
      read_sizes(settings, {.width = 1152, .hidden = 4304, .heads = 16, .blocks = 27, .patch = 14});
  // Kimi's config has these under keys of its own.
  for (const auto& [key, size] : {std::pair{"vision_config.vt_hidden_size", &shape.width},
                                  {"vision_config.vt_intermediate_size", &shape.hidden},
                                  {"vision_config.vt_num_attention_heads", &shape.heads},
                                  {"vision_config.vt_num_hidden_layers", &shape.blocks}}) {
    *size = settings.count({"", key}).value_or(*size);
  }
  shape.merge = read_merge(settings);
  shape.epsilon = settings.positive({"vision.attention.layer_norm_epsilon", ""}).value_or(kEpsilon);
  shape.rotation = settings.from_gguf() ? Rotation::kByAxis : Rotation::kAlternating;
  return shape;
}

void declare_tower(const Checkpoint& checkpoint, Manifest& manifest, TowerWeights& tower) {
  TowerShape& shape = tower.shape;
  const size_t width = shape.width;
  tower.patch = require_affine(manifest, {"v.patch_embd", "vision_tower.patch_embed.proj"},
                               {width, Image::kChannels, shape.patch, shape.patch});
  const Name table{"v.position_embd.weight", "vision_tower.patch_embed.pos_emb.weight"};
  shape.table_rows = stored_extent(checkpoint, table, 0);
  shape.table_columns = stored_extent(checkpoint, table, 1);
  tower.positions = manifest.require(table, {shape.table_rows, shape.table_columns, width});
  declare_blocks({.prefix = "vision_tower.encoder.blocks.",
                  .attention_norm = "norm0",
                  .fused = "wqkv",
                  .attention_out = "wo",
                  .feed_norm = "norm1",
                  .up = "mlp.fc0",
                  .down = "mlp.fc1"},
                 manifest, tower);
  tower.final_norm =
      require_affine(manifest, {"v.post_ln", "vision_tower.encoder.final_layernorm"}, {width});
}

void declare_merger(const Checkpoint& checkpoint, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  const bool is_kimi = checkpoint.find("mm_projector.proj.0.weight") != nullptr;
  const Name first{"mm.1", is_kimi ? "mm_projector.proj.0" : "mm_projector.linear_1"};
  const Name second{"mm.2", is_kimi ? "mm_projector.proj.2" : "mm_projector.linear_2"};
  const size_t joined = shape.group_width();
  encoder.output_width = stored_extent(checkpoint, second.weight(), 0);
  const Name epsilon{"vision.projector.layer_norm_epsilon", "vision_config.projector_ln_eps"};
  const MergerWeights weights{
      require_affine(encoder.manifest, {"mm.input_norm", "mm_projector.pre_norm"}, {shape.width}),
      require_affine(encoder.manifest, first, {joined, joined}),
      require_affine(encoder.manifest, second, {encoder.output_width, joined}),
      static_cast<float>(Settings(checkpoint).positive(epsilon).value_or(shape.epsilon))};
  if (weights.epsilon != shape.epsilon) {
    encoder.own_keys.set("clip." + epsilon.gguf, weights.epsilon);
  }
  encoder.load_projector = std::bind_front(load_merger, weights);
}

void declare_cutter(const ImageSettings& images, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  const size_t area = shape.patch * shape.patch;
  const Name side_limit{"vision.patch_limit_on_one_side", "/patch_limit_on_one_side"};
  Cutter cutter{shape.patch, shape.group_side(),
                images.count({"", "/in_patch_limit"})
                    .value_or(images.count({"", "/max_patches"}).value_or(kUsualPatches)),
                images.count(side_limit).value_or(kUsualSidePatches)};
  if (const auto pixels = images.count({"vision.image_max_pixels", ""})) {
    cutter.max_patches = divide_up(*pixels, area);
  }
  encoder.preprocess = cutter;
  encoder.count_rows = [cutter](const Image& image, size_t max_rows) {
    return cutter.rows_at(image, cutter.scale_for(image, max_rows));
  };
  // llama.cpp takes its limits only as a pair. The publisher has no lower one, nor has lathe.
  encoder.keep_count({"vision.image_min_pixels", ""}, 8 * area);
  encoder.keep_count({"vision.image_max_pixels", ""},
                     std::min(cutter.max_patches * area, Settings::kMaxCount));
  if (cutter.max_side_patches != kUsualSidePatches)
    encoder.keep_count(side_limit, cutter.max_side_patches);
}

// From the checkpoint's alternating pairs of queries and keys to a GGUF's, which are by axis.
void reorder_by_axis(Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  const Order order(3 * shape.width, [shape](size_t output) {
    if (output >= 2 * shape.width) return output;
    const size_t half = shape.head_size() / 2;
    const size_t channel = output % shape.head_size();
    return output - channel + channel % half / 2 * 4 + channel / half * 2 + channel % 2;
  });
  for (const Manifest::Entry& entry : encoder.manifest.entries()) {
    if (contains(entry.name.gguf, ".attn_qkv.")) encoder.rearranged[entry.name.gguf] = {order};
  }
}

void refuse_namesake(const Checkpoint& checkpoint) {
  const bool is_gguf = checkpoint.container() == Container::kGguf;
  if (is_gguf && checkpoint.metadata().text("clip.projector_type") == "glm5v" &&
      (checkpoint.find("mm.input_norm.weight") == nullptr ||
       checkpoint.find("mm.1.weight") == nullptr || checkpoint.find("mm.2.weight") == nullptr)) {
    fail(
        "{} is labelled glm5v, but has the tensors of neither MoonViT nor GLM-5.3-Flash's ViT, the "
        "two encoders with that label that lathe runs",
        checkpoint.path().string());
  }
}

}  // namespace
}  // namespace moonvit

Encoder describe_moonvit(const Checkpoint& checkpoint) {
  moonvit::refuse_namesake(checkpoint);
  Encoder encoder(checkpoint);
  encoder.name = "MoonViT";
  encoder.projector_types = {"kimik25", "glm5v"};
  encoder.delimiters = {
      {"<|begin_of_image|>", "<|image|>", "<|end_of_image|>"},
      {"<|media_begin|>", "<|media_pad|>", "<|media_end|>", "image<|media_content|>"}};
  TowerShape& shape = encoder.tower.shape;
  shape = moonvit::read_shape(Settings(checkpoint));
  check_shape(checkpoint, shape);
  moonvit::declare_tower(checkpoint, encoder.manifest, encoder.tower);
  moonvit::declare_merger(checkpoint, encoder);
  const ImageSettings images(checkpoint);
  shape.pixels = images.pixel_scale();
  moonvit::declare_cutter(images, encoder);
  if (shape.rotation == Rotation::kAlternating) moonvit::reorder_by_axis(encoder);
  return encoder;
}

}  // namespace lathe::vision
