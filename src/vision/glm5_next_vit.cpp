// GLM-5.3-Flash's encoder: one tile of the image's own shape, rotary positions alone, and gated
// blocks. A convolution over 2 x 2 patches, a matrix and a gated feed-forward make each row.

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/arithmetic.h"
#include "vision/blocks.h"
#include "vision/families.h"
#include "vision/frames.h"
#include "vision/image_settings.h"
#include "vision/resize.h"

namespace lathe::vision {
namespace glm5_next_vit {
namespace {

constexpr float kLayerNormEpsilon = 1e-5F;  // PyTorch's, which no setting changes
constexpr size_t kLargestCanvas = 2 * kMaxImagePixels;
constexpr PixelScale kClipScale{{0.48145466F, 0.4578275F, 0.40821073F},
                                {0.26862954F, 0.26130258F, 0.27577711F}};

const Name kLimitKey{"vision.swiglu_clamp", "vision_config.swiglu_limit"};

// Lays an image on a black canvas of whole groups, and scales it only to keep within the limits.
// The order of the operations decides how a side rounds, and is the publisher's.
struct Cutter {
  struct Size {
    size_t width;
    size_t height;
  };

  size_t group_side;
  size_t least_rows;
  size_t most_rows;

  Size aligned(size_t width, size_t height) const {
    return {round_up(std::max<size_t>(width, 1), group_side), round_up(height, group_side)};
  }
  size_t rows_of(Size canvas) const {
    return canvas.width / group_side * (canvas.height / group_side);
  }
  size_t least_pixels() const { return least_rows * group_side * group_side; }

  Size canvas_for(const Image& image, size_t max_rows) const {
    const size_t limit = std::min(most_rows, max_rows);
    Size canvas = aligned(image.width, image.height);
    if (rows_of(canvas) < least_rows) {
      const double scale =
          std::sqrt(static_cast<double>(least_pixels()) / (image.width * image.height));
      canvas = aligned(std::ceil(image.width * scale), std::ceil(image.height * scale));
    }
    if (rows_of(canvas) <= limit) return canvas;
    const auto at_height = [&](size_t height) {
      return aligned(image.width * height / image.height, height);
    };
    const size_t height = largest_passing(
        0, image.height, [&](size_t tried) { return rows_of(at_height(tried)) <= limit; });
    return height == 0 ? Size{group_side, group_side} : at_height(height);
  }

  PreparedImage operator()(const Image& image, size_t max_rows, const Delimiters& marks) const {
    const Size canvas = canvas_for(image, max_rows);
    double scale = std::min(static_cast<double>(canvas.width) / image.width,
                            static_cast<double>(canvas.height) / image.height);
    if (image.width * image.height >= least_pixels()) scale = std::min(scale, 1.0);
    const Image content =
        resize(image, std::clamp<size_t>(image.width * scale, 1, canvas.width),
               std::clamp<size_t>(image.height * scale, 1, canvas.height), Filter::kBicubic);
    PreparedImage prepared;
    prepared.tiles.push_back(pad(content, canvas.width, canvas.height));
    prepared.rows = rows_of(canvas);
    prepared.framing = marks.around(prepared.rows);
    return prepared;
  }
};

struct GatedMergerWeights {
  Affine convolution, first, norm, gate, up, down;
  GatedActivation activation;
};

Projector load_gated_merger(const GatedMergerWeights& weights, Device& owner) {
  const auto linear = [&](const Affine& affine) {
    return std::shared_ptr<Linear>(load_linear(owner, affine));
  };
  return [convolution = linear(weights.convolution), first = linear(weights.first),
          norm = std::shared_ptr<Norm>(load_norm(owner, weights.norm, kLayerNormEpsilon)),
          gate = linear(weights.gate), up = linear(weights.up), down = linear(weights.down),
          activation = weights.activation,
          hidden_width = weights.up.outputs](Device& device, Rows groups, Rows out) {
    const std::array memory{device.new_buffer(), device.new_buffer()};
    const Rows merged = memory[0]->reserve(out.count, out.width);
    const Rows hidden = memory[1]->reserve(out.count, hidden_width);
    device.project({groups}, {{*convolution, out}});
    device.project({out}, {{*first, merged}});
    device.normalize(*norm, merged, merged);
    device.gelu(Gelu::kExact, merged);
    device.project_gated({merged}, *gate, *up, activation, hidden);
    device.project({hidden}, {{*down, out}});
  };
}

TowerShape read_shape(const Settings& settings) {
  TowerShape shape =
      read_sizes(settings, {.width = 1024, .hidden = 4096, .heads = 16, .blocks = 24, .patch = 14},
                 "num_heads", "depth");
  shape.merge = settings.count(kSpatialMergeKey).value_or(2);
  shape.epsilon =
      settings.positive({"vision.attention.layer_norm_epsilon", "vision_config.rms_norm_eps"})
          .value_or(1e-5);
  shape.rotation = Rotation::kHalves;
  shape.activation = {Activation::kSilu,
                      static_cast<float>(settings.positive(kLimitKey).value_or(10))};
  require_activation(settings, "silu");
  require_two_frames(settings);
  require_rope_base(settings, shape.rope_base);
  return shape;
}

void declare_tower(const Name& root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  TowerWeights& tower = encoder.tower;
  const Settings settings(manifest.checkpoint());
  declare_two_frames(root + Name{"patch_embd", "patch_embed.proj"}, encoder);
  const bool has_biases = settings.from_gguf()
                              ? manifest.has({"v.blk.0.attn_qkv.bias", ""})
                              : settings.flag({"", "vision_config.attention_bias"}).value_or(true);
  declare_blocks({.prefix = root.folder + "blocks.",
                  .attention_norm = "norm1",
                  .fused = "attn.qkv",
                  .query_norm = "attn.q_norm",
                  .key_norm = "attn.k_norm",
                  .attention_out = "attn.proj",
                  .feed_norm = "norm2",
                  .gate = "mlp.gate_proj",
                  .up = "mlp.up_proj",
                  .down = "mlp.down_proj",
                  .norms_have_biases = false,
                  .matrices_have_biases = has_biases},
                 manifest, tower);
  tower.final_norm =
      require_matrix(manifest, root + Name{"post_ln", "post_layernorm"}, {tower.shape.width});
}

void declare_merger(const std::string& folder_root, Encoder& encoder) {
  Manifest& manifest = encoder.manifest;
  const TowerShape& shape = encoder.tower.shape;
  const Name convolution{"mm.patch_merger", folder_root + "downsample"};
  const Name at{"mm.", folder_root + "merger."};
  const Name up = at + Name{"up", "up_proj"};
  const size_t width = stored_extent(manifest.checkpoint(), convolution.weight(), 0);
  const size_t hidden = stored_extent(manifest.checkpoint(), up.weight(), 0);
  GatedMergerWeights weights;
  weights.convolution =
      require_affine(manifest, convolution, {width, shape.width, shape.merge, shape.merge});
  // The kernel goes channel by channel, and a group patch by patch.
  weights.convolution.inputs = {shape.group_width(), [shape](size_t input) {
                                  return input % shape.width * shape.merge * shape.merge +
                                         input / shape.width;
                                }};
  weights.first = require_matrix(manifest, at + Name{"model.fc", "proj"}, {width, width});
  weights.norm = require_affine(manifest, at + Name{"post_norm", "post_projection_norm"}, {width});
  weights.gate = require_matrix(manifest, at + Name{"gate", "gate_proj"}, {hidden, width});
  weights.up = require_matrix(manifest, up, {hidden, width});
  weights.down = require_matrix(manifest, at + Name{"down", "down_proj"}, {width, hidden});
  weights.activation = shape.activation;
  encoder.output_width = width;
  encoder.load_projector = std::bind_front(load_gated_merger, weights);
}

void declare_cutter(const ImageSettings& images, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  images.expect_usual_steps(Filter::kBicubic);
  images.expect("/patch_size", std::to_string(shape.patch));
  images.expect("/merge_size", std::to_string(shape.merge));
  images.expect("/patch_expand_factor", "1");
  // A GGUF counts pixels, and a folder rows.
  const size_t area = shape.group_side() * shape.group_side();
  const size_t unit = encoder.manifest.checkpoint().container() == Container::kGguf ? area : 1;
  const auto read_rows = [&](const Name& key, size_t usual) {
    const size_t rows = std::max<size_t>(images.count(key).value_or(usual * unit) / unit, 1);
    if (rows > kLargestCanvas / area) images.refuse(key, "allows more pixels than lathe takes");
    encoder.keep_count(key, rows * area);
    return rows;
  };
  const Cutter cutter{shape.group_side(),
                      read_rows({"vision.image_min_pixels", "/min_image_tokens"}, 16),
                      read_rows({"vision.image_max_pixels", "/max_image_tokens"}, 8000)};
  encoder.preprocess = cutter;
  encoder.count_rows = [cutter](const Image& image, size_t max_rows) {
    return cutter.rows_of(cutter.canvas_for(image, max_rows));
  };
}

}  // namespace
}  // namespace glm5_next_vit

Encoder describe_glm5_next_vit(const Checkpoint& checkpoint) {
  Encoder encoder(checkpoint);
  encoder.name = "GLM-5.3-Flash's ViT";
  encoder.projector_types = {"glm5v"};
  encoder.text_families = {"glm5-next", "glm5next"};
  encoder.alpha = Alpha::kOverWhite;
  encoder.delimiters = {{"<|begin_of_image|>", "<|image|>", "<|end_of_image|>"}};
  TowerShape& shape = encoder.tower.shape;
  shape = glm5_next_vit::read_shape(Settings(checkpoint));
  check_shape(checkpoint, shape);
  const Name root{"v.", stored_prefix(checkpoint, "patch_embed.proj.weight", "model.visual.")};
  glm5_next_vit::declare_tower(root, encoder);
  glm5_next_vit::declare_merger(root.folder, encoder);
  const ImageSettings images(checkpoint);
  shape.pixels = images.pixel_scale(glm5_next_vit::kClipScale);
  glm5_next_vit::declare_cutter(images, encoder);
  encoder.keep_count(kSpatialMergeKey, shape.merge);
  encoder.own_keys.set("clip." + glm5_next_vit::kLimitKey.gguf, shape.activation.limit);
  // llama.cpp wants this key, and does not use it.
  const Name unused{"vision.image_size", "vision_config.image_size"};
  encoder.keep_count(unused, Settings(checkpoint).count(unused).value_or(336));
  return encoder;
}

}  // namespace lathe::vision
