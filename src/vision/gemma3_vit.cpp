// Gemma 3: the image is stretched to one square tile for SigLIP, and each group of patches is
// averaged, normalised and multiplied by one matrix. The text model reads the rows both ways.

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "vision/families.h"
#include "vision/image_settings.h"
#include "vision/merger.h"
#include "vision/resize.h"
#include "vision/siglip.h"

namespace lathe::vision {
namespace gemma3_vit {
namespace {

Projector load_pooler(const NormWeights& norm_weights, const Weight& matrix, Device& owner) {
  const size_t width = matrix.inputs();
  const std::shared_ptr<Norm> norm = owner.load_norm(norm_weights);
  const std::shared_ptr<Linear> linear = owner.load_linear({matrix}, {});
  return [=](Device& device, Rows groups, Rows out) {
    const std::unique_ptr<Buffer> memory = device.new_buffer();
    const Rows means = memory->reserve(groups.count, width);
    add_means(device, groups, 1, means);
    device.project({means, norm.get()}, {{*linear, out}});
  };
}

TowerShape read_shape(const Settings& settings) {
  constexpr size_t kLargestTile = 4096;
  TowerShape shape = read_siglip_shape(
      settings, {.width = 768, .hidden = 3072, .heads = 12, .blocks = 12, .patch = 16});
  const Name key{"vision.projector.scale_factor", "mm_tokens_per_image"};
  const size_t stated = settings.count(key).value_or(settings.from_gguf() ? 4 : 256);
  shape.merge =
      settings.from_gguf() ? stated : shape.table_rows / static_cast<size_t>(std::sqrt(stated));
  const size_t tile = read_tile_side(settings);
  if (shape.merge == 0 || tile % shape.group_side() != 0 || tile > kLargestTile) {
    settings.refuse(
        kTileSideKey,
        fmt::format("must be at most {}, and divide evenly among an image's tokens", kLargestTile));
  }
  return shape;
}

// Both containers hold the matrix with a row for each input.
void declare_pooler(const Checkpoint& checkpoint, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  const Name root{"mm.",
                  stored_prefix(checkpoint, "mm_soft_emb_norm.weight", "multi_modal_projector.")};
  const Name name = root + Name{"input_projection.weight", "mm_input_projection_weight"};
  encoder.output_width = stored_extent(checkpoint, name, 1);
  Weight matrix =
      require_weight(encoder.manifest, name, {shape.width, encoder.output_width}).weight;
  matrix.transposed = true;
  const Weight gain = encoder.manifest.require_gain(
      (root + Name{"soft_emb_norm", "mm_soft_emb_norm"}).weight(), shape.width, 1);
  encoder.load_projector = std::bind_front(load_pooler, NormWeights{gain, shape.epsilon}, matrix);
}

void declare_cutter(const ImageSettings& images, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  const size_t tile = shape.table_rows * shape.patch;
  images.expect_usual_steps(Filter::kBilinear);
  for (const char* side : {"/size/width", "/size/height"})
    images.expect(side, std::to_string(tile));
  images.expect("/do_pan_and_scan", "false");
  const size_t groups = tile / shape.group_side();
  const size_t rows = groups * groups;
  encoder.least_rows = rows;
  encoder.count_rows = [rows](const Image& /*image*/, size_t /*max_rows*/) { return rows; };
  encoder.most_rows = [rows](size_t /*max_rows*/) { return rows; };
  encoder.preprocess = [=](const Image& image, size_t /*max_rows*/, const Delimiters& marks) {
    PreparedImage prepared;
    prepared.tiles.push_back(resize(image, tile, tile, Filter::kBilinear));
    prepared.rows = rows;
    prepared.framing = fmt::format("\n\n{}\n\n", marks.around(rows));
    return prepared;
  };
}

}  // namespace
}  // namespace gemma3_vit

Encoder describe_gemma3_vit(const Checkpoint& checkpoint) {
  Encoder encoder(checkpoint);
  encoder.name = "Gemma 3's SigLIP";
  encoder.projector_types = {"gemma3"};
  encoder.text_families = {"gemma3"};
  encoder.alpha = Alpha::kOverWhite;
  // A GGUF's vocabulary may end before the placeholder, which the model never reads.
  encoder.delimiters = {{"<start_of_image>", "<image_soft_token>", "<end_of_image>"},
                        {"<start_of_image>", "<pad>", "<end_of_image>"}};
  TowerShape& shape = encoder.tower.shape;
  shape = gemma3_vit::read_shape(Settings(checkpoint));
  check_shape(checkpoint, shape);
  declare_siglip(encoder.manifest, encoder.tower);
  gemma3_vit::declare_pooler(checkpoint, encoder);
  const ImageSettings images(checkpoint);
  shape.pixels = images.pixel_scale();
  gemma3_vit::declare_cutter(images, encoder);
  return encoder;
}

}  // namespace lathe::vision
