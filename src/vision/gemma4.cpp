#include "vision/gemma4.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "vision/image_settings.h"
#include "vision/resize.h"

namespace lathe::vision::gemma4 {
namespace {

constexpr size_t kDefaultBudget = 280;
constexpr size_t kLargestBudget = 1120;  // that the models were trained on
constexpr size_t kLargestRowSide = 224;  // in pixels; it keeps a resized image within bounds

// Enlarges or shrinks an image to the whole groups that fill most of a budget of rows.
struct Cutter {
  struct Grid {
    size_t width;
    size_t height;
  };

  size_t group_side;
  size_t usual_budget;
  size_t longest;  // side, in groups, that the table of positions covers

  size_t budget(size_t max_rows) const {
    return max_rows == kUsualRows ? usual_budget : std::min(max_rows, kLargestBudget);
  }

  // The order of the operations decides how a side rounds, and is the publisher's.
  Grid grid_for(const Image& image, size_t max_rows) const {
    const size_t rows = budget(max_rows);
    const double pixels = rows * group_side * group_side;
    const double factor = std::sqrt(pixels / static_cast<double>(image.width * image.height));
    const auto groups = [&](size_t side) {
      return static_cast<size_t>(factor * side / group_side);
    };
    Grid grid{groups(image.width), groups(image.height)};
    if (grid.height == 0) grid = {image.width / image.height, 1};
    if (grid.width == 0) grid = {1, image.height / image.width};
    const size_t most = std::min(rows, longest);
    return {std::clamp<size_t>(grid.width, 1, most), std::clamp<size_t>(grid.height, 1, most)};
  }

  PreparedImage operator()(const Image& image, size_t max_rows, const Delimiters& marks) const {
    const Grid grid = grid_for(image, max_rows);
    PreparedImage prepared;
    prepared.tiles.push_back(
        resize(image, grid.width * group_side, grid.height * group_side, Filter::kBicubic));
    prepared.rows = grid.width * grid.height;
    prepared.framing = marks.around(prepared.rows);
    return prepared;
  }
};

size_t read_budget(const ImageSettings& images, Encoder& encoder) {
  const Name key{"vision.max_soft_tokens", "/max_soft_tokens"};
  const size_t budget = images.count(key).value_or(kDefaultBudget);
  if (budget > kLargestBudget) images.refuse(key, fmt::format("may be {} at most", kLargestBudget));
  if (budget != kDefaultBudget) encoder.keep_count(key, budget);
  return budget;
}

// The keys state this scale, whatever the tower then makes of it.
PixelScale read_pixel_scale(const ImageSettings& images, Encoder& encoder) {
  const bool is_gguf = encoder.manifest.checkpoint().container() == Container::kGguf;
  PixelScale scale{{0, 0, 0}, {1, 1, 1}};
  if (images.flag({"", "/do_normalize"}).value_or(is_gguf)) scale = images.pixel_scale(scale);
  Metadata& keys = encoder.own_keys;
  keys.set("clip.vision.image_mean", std::vector(scale.mean.begin(), scale.mean.end()));
  keys.set("clip.vision.image_std", std::vector(scale.deviation.begin(), scale.deviation.end()));
  return scale;
}

}  // namespace

Sides read_sides(const Settings& settings) {
  const Sides sides{read_size(settings, kPatchKey, 16), settings.count(kPoolingKey).value_or(3)};
  if (sides.patch * sides.pooling > kLargestRowSide) {
    settings.refuse(kPatchKey, fmt::format("times the pooling kernel size of {} may be {} at most",
                                           sides.pooling, kLargestRowSide));
  }
  return sides;
}

Encoder begin_encoder(const Checkpoint& checkpoint) {
  Encoder encoder(checkpoint);
  encoder.text_families = {"gemma4"};
  encoder.alpha = Alpha::kOverWhite;
  encoder.delimiters = {{"<|image>", "<|image|>", "<image|>"}};
  for (const char* sound : {"a.", "mm.a."}) encoder.manifest.spare({sound, ""});
  // llama.cpp wants this key, and does not use it.
  encoder.keep_count({"vision.image_size", ""}, 224);
  return encoder;
}

Order pixel_order(const Encoder& encoder) {
  if (encoder.manifest.checkpoint().container() == Container::kGguf) return {};
  const size_t area = encoder.tower.shape.patch * encoder.tower.shape.patch;
  return {Image::kChannels * area,
          [area](size_t input) { return input % area * Image::kChannels + input / area; }};
}

// No image reaches the end of the published tables, so that part is not loaded.
void take_positions(const Weight& table, size_t length, const Order& order, TowerWeights& tower) {
  TowerShape& shape = tower.shape;
  const size_t used = std::min(length, kLargestBudget * shape.merge);
  shape.table_rows = shape.table_columns = used;
  shape.resampling = Resampling::kByAxis;
  tower.positions = table.pick(Order::slices(0, used, length, 2).within(order));
}

Affine require_projection(Encoder& encoder) {
  const Checkpoint& checkpoint = encoder.manifest.checkpoint();
  const std::string ending = "embedding_projection.weight";
  const Name name{"mm.input_projection.weight",
                  stored_prefix(checkpoint, ending, "model.embed_vision.") + ending};
  encoder.output_width = stored_extent(checkpoint, name, 0);
  return require_weight(encoder.manifest, name, {encoder.output_width, encoder.tower.shape.width});
}

PixelScale declare_cutter(const Sides& sides, Encoder& encoder) {
  const Checkpoint& checkpoint = encoder.manifest.checkpoint();
  const TowerShape& shape = encoder.tower.shape;
  if (shape.table_columns < shape.merge) {
    fail("{}: the table of positions has too few rows for {} patches; fetch the projector again",
         checkpoint.path().string(), shape.merge);
  }
  const ImageSettings images(checkpoint);
  for (const char* step : {"/do_resize", "/do_rescale"}) images.expect(step, "true");
  images.expect("/resample", "3");  // bicubic
  images.expect("/patch_size", std::to_string(sides.patch));
  images.expect("/pooling_kernel_size", std::to_string(sides.pooling));
  const Cutter cutter{shape.group_side(), read_budget(images, encoder),
                      shape.table_columns / shape.merge};
  encoder.preprocess = cutter;
  encoder.count_rows = [cutter](const Image& image, size_t max_rows) {
    const Cutter::Grid grid = cutter.grid_for(image, max_rows);
    return grid.width * grid.height;
  };
  encoder.most_rows = [cutter](size_t max_rows) { return cutter.budget(max_rows); };
  return read_pixel_scale(images, encoder);
}

}  // namespace lathe::vision::gemma4
