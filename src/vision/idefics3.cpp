// Idefics3 and SmolVLM: square tiles and a thumbnail through SigLIP, and one matrix over each group
// of patches.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "vision/families.h"
#include "vision/image_settings.h"
#include "vision/resize.h"
#include "vision/siglip.h"

namespace lathe::vision {
namespace idefics3 {
namespace {

constexpr size_t kLongestEdge = 4096;  // whatever the settings say, as in transformers
constexpr size_t kUsualTilesOnEdge = 4;

struct Size {
  size_t width;
  size_t height;
};

// The short side is rounded down, by the publisher's arithmetic.
Size with_long_side(Size size, size_t side) {
  const double aspect = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {side, static_cast<size_t>(side / aspect)};
  return {static_cast<size_t>(side * aspect), side};
}

Size scaled_to_edge(const Image& image, size_t edge) {
  Size size = with_long_side({image.width, image.height}, edge);
  size_t& other = image.width >= image.height ? size.height : size.width;
  other = std::max<size_t>(round_up(other, 2), 1);
  return size;
}

Image stretch(const Image& image, Size size) {
  return resize(image, size.width, size.height, Filter::kLanczos);
}

struct Cutter {
  size_t tile;  // pixels on a side
  size_t tile_rows;
  size_t longest_edge;
  bool splits;

  // In tiles.
  Size grid_of(Size scaled) const {
    if (!splits) return {1, 1};
    const Size size = with_long_side(scaled, round_up(std::max(scaled.width, scaled.height), tile));
    return {std::max<size_t>(divide_up(size.width, tile), 1),
            std::max<size_t>(divide_up(size.height, tile), 1)};
  }

  size_t rows_of(Size grid) const {
    const size_t tiles = grid.width * grid.height;
    return (tiles == 1 ? 1 : tiles + 1) * tile_rows;
  }

  // The publisher's size, or else the largest that is whole tiles shorter and has few enough rows.
  Size size_for(const Image& image, size_t max_rows) const {
    size_t edge = longest_edge;
    while (edge > tile && rows_of(grid_of(scaled_to_edge(image, edge))) > max_rows) {
      edge = (edge - 1) / tile * tile;
    }
    return scaled_to_edge(image, edge);
  }

  Image crop(const Image& image, size_t row, size_t column) const {
    Image out{tile, tile, std::vector<uint8_t>(tile * tile * Image::kChannels)};
    for (size_t y = 0; y < tile; ++y) {
      const size_t start = (row * tile + y) * image.width + column * tile;
      std::copy_n(&image.pixels[start * Image::kChannels], tile * Image::kChannels,
                  &out.pixels[y * tile * Image::kChannels]);
    }
    return out;
  }

  PreparedImage operator()(const Image& image, size_t max_rows, const Delimiters& marks) const {
    const Size scaled = size_for(image, max_rows);
    const Size grid = grid_of(scaled);
    const Image whole = stretch(stretch(image, scaled), {grid.width * tile, grid.height * tile});
    const std::string placeholders = marks.placeholders(tile_rows);
    PreparedImage prepared;
    prepared.rows = rows_of(grid);
    if (prepared.rows > tile_rows) {
      for (size_t row = 0; row < grid.height; ++row) {
        for (size_t column = 0; column < grid.width; ++column) {
          prepared.tiles.push_back(crop(whole, row, column));
          prepared.framing +=
              fmt::format("{}<row_{}_col_{}>{}", marks.opening, row + 1, column + 1, placeholders);
        }
        prepared.framing += '\n';
      }
      prepared.framing += '\n';
    }
    prepared.tiles.push_back(stretch(whole, {tile, tile}));
    prepared.framing +=
        fmt::format("{}<global-img>{}{}", marks.opening, placeholders, marks.closing);
    return prepared;
  }
};

Projector load_connector(const Affine& weights, Device& owner) {
  const std::shared_ptr<Linear> matrix = load_linear(owner, weights);
  return [matrix](Device& device, Rows groups, Rows out) {
    device.project({groups}, {{*matrix, out}});
  };
}

TowerShape read_shape(const Settings& settings) {
  TowerShape shape = read_siglip_shape(
      settings, {.width = 1152, .hidden = 3072, .heads = 16, .blocks = 12, .patch = 32});
  shape.merge = read_size(settings, {"vision.projector.scale_factor", "scale_factor"}, 2);
  if (shape.table_rows == 0 || shape.table_rows % shape.merge != 0 ||
      read_tile_side(settings) > kLongestEdge) {
    settings.refuse(
        kTileSideKey,
        fmt::format("must be at most {}, and hold a multiple of {} patches of {} pixels",
                    kLongestEdge, shape.merge, shape.patch));
  }
  return shape;
}

void declare_connector(const Checkpoint& checkpoint, Encoder& encoder) {
  const Name name{"mm.model.fc", "model.connector.modality_projection.proj"};
  encoder.output_width = stored_extent(checkpoint, name.weight(), 0);
  const Affine matrix = require_matrix(encoder.manifest, name,
                                       {encoder.output_width, encoder.tower.shape.group_width()});
  encoder.load_projector = std::bind_front(load_connector, matrix);
}

void declare_cutter(const Checkpoint& checkpoint, const ImageSettings& images, Encoder& encoder) {
  const TowerShape& shape = encoder.tower.shape;
  const size_t tile = read_tile_side(Settings(checkpoint));
  images.expect_usual_steps(Filter::kLanczos);
  images.expect("/max_image_size/longest_edge", std::to_string(tile));
  const Name edge{"vision.preproc_image_size", "/size/longest_edge"};
  const Name splits{"vision.image_splitting", "/do_image_splitting"};
  // A GGUF from before images were split has no edge.
  const size_t usual = checkpoint.container() == Container::kGguf ? tile : kUsualTilesOnEdge * tile;
  const size_t groups = tile / shape.group_side();
  const Cutter cutter{tile, groups * groups,
                      std::min(images.count(edge).value_or(usual), kLongestEdge),
                      images.flag(splits).value_or(true)};
  encoder.preprocess = cutter;
  encoder.count_rows = [cutter](const Image& image, size_t max_rows) {
    return cutter.rows_of(cutter.grid_of(cutter.size_for(image, max_rows)));
  };
  encoder.least_rows = cutter.tile_rows;
  encoder.keep_count(kTileSideKey, tile);
  encoder.keep_count(edge, cutter.longest_edge);
  if (!cutter.splits) encoder.own_keys.set("clip." + splits.gguf, false);
}

}  // namespace
}  // namespace idefics3

Encoder describe_idefics3(const Checkpoint& checkpoint) {
  Encoder encoder(checkpoint);
  encoder.name = "Idefics3";
  encoder.projector_types = {"idefics3"};
  encoder.alpha = Alpha::kOverWhite;
  encoder.delimiters = {{"<fake_token_around_image>", "<image>", "<fake_token_around_image>"}};
  TowerShape& shape = encoder.tower.shape;
  shape = idefics3::read_shape(Settings(checkpoint));
  check_shape(checkpoint, shape);
  declare_siglip(encoder.manifest, encoder.tower);
  idefics3::declare_connector(checkpoint, encoder);
  const ImageSettings images(checkpoint);
  shape.pixels = images.pixel_scale();
  idefics3::declare_cutter(checkpoint, images, encoder);
  return encoder;
}

}  // namespace lathe::vision
