#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/device.h"
#include "models/declare/manifest.h"
#include "models/declare/settings.h"
#include "vision/image.h"

// What the encoders' shared transformer is made of, and how a family declares it.
namespace lathe::vision {

// Two-dimensional RoPE turns half of a head's pairs by the patch's column, and half by its row.
enum class Rotation {
  kNone,
  kAlternating,  // of adjacent channels: a column pair, then a row pair
  kByAxis,       // of adjacent channels, with all column pairs first
  kHalves,       // of a channel from each half of the head, with all row pairs first
  kQuarters,     // of the first two quarters of the head by column, and of the last two by row
};

// How the table of learned positions is stretched over a tile's patches. With `kByAxis` it is not:
// it has a row for each column of patches and then one for each row, and a patch gets their sum.
enum class Resampling { kBicubic, kAlignedBilinear, kByAxis };

// A byte becomes (byte / 255 - mean) / deviation.
struct PixelScale {
  std::array<float, Image::kChannels> mean{0.5F, 0.5F, 0.5F};
  std::array<float, Image::kChannels> deviation{0.5F, 0.5F, 0.5F};
};

struct TowerShape {
  static constexpr size_t kMaxMerge = 16;

  size_t width = 0;
  size_t hidden = 0;
  size_t heads = 0;
  size_t blocks = 0;
  size_t patch = 0;  // pixels on a side
  size_t merge = 0;  // patches on a side of the group that becomes one row of the prompt
  float epsilon = 0;
  Rotation rotation = Rotation::kNone;
  PixelScale pixels = {};
  size_t table_rows = 0;  // of learned positions, which are resampled to a tile's patches
  size_t table_columns = 0;
  Resampling resampling = Resampling::kBicubic;
  double rope_base = 10000;
  bool normalises_values = false;                     // of each head, without a gain
  bool scales_scores = true;                          // by 1 / sqrt(head_size)
  GatedActivation activation{Activation::kGeluTanh};  // any other needs a gate, and no limits

  size_t head_size() const { return width / heads; }
  size_t group_width() const { return merge * merge * width; }
  size_t group_side() const { return merge * patch; }  // in pixels
};

// A matrix or a norm's gain, with its bias; or some of a fused matrix's outputs.
struct Affine {
  Weight weight;
  Weight bias;
  size_t first_output = 0;
  size_t outputs = 0;
  Order inputs = {};
  // If they are there, the least and the most of a matrix's inputs, and then those of its outputs.
  std::vector<Weight> limits = {};

  Affine part(size_t index, size_t parts) const {
    return {weight, bias, index * (outputs / parts), outputs / parts};
  }
};

struct TowerBlockWeights {
  Affine attention_norm, query, key, value, attention_out;
  Affine feed_norm, up, down;
  // These may be absent.
  Affine gate;
  Affine query_norm, key_norm;         // of each head
  Affine after_attention, after_feed;  // norms of what the residual gains
};

struct TowerWeights {
  TowerShape shape;
  Affine patch;
  Affine second_frame;  // if patches span two frames of a video, a still image is both
  // These may be absent.
  Affine pixel_norm, patch_norm;  // before `patch` and after it
  Weight positions;
  std::vector<TowerBlockWeights> blocks;
  Affine final_norm;
};

inline const Name kPatchKey{"vision.patch_size", "vision_config.patch_size"};
inline const Name kSpatialMergeKey{"vision.spatial_merge_size", "vision_config.spatial_merge_size"};

// A size that a GGUF must state, and that a folder may leave out if it is `usual`.
size_t read_size(const Settings& settings, const Name& key, size_t usual);
// The width, hidden size, heads, blocks and patch. Folders differ in the keys for two of those.
TowerShape read_sizes(const Settings& settings, const TowerShape& usual,
                      const std::string& heads_key = "num_attention_heads",
                      const std::string& blocks_key = "num_hidden_layers");
// Throws if the tower cannot run these sizes.
void check_shape(const Checkpoint& checkpoint, const TowerShape& shape);
// One dimension of a tensor, where no setting gives it. If there is none, `Manifest` will say so.
size_t stored_extent(const Checkpoint& checkpoint, const Name& name, size_t dimension);
// What a folder's tensor with that ending begins with; `usual` if there is none.
std::string stored_prefix(const Checkpoint& checkpoint, std::string_view ending,
                          std::string_view usual);
// These throw if a folder's vision_config gives that key, or its RoPE's base, another value.
void require_activation(const Settings& settings, std::string_view wanted = "gelu_pytorch_tanh",
                        const std::string& key = "hidden_act");
void require_rope_base(const Settings& settings, double wanted);

// NAME.weight, with the outputs first in `shape`, and NAME.bias.
Affine require_affine(Manifest& manifest, const Name& name, const std::vector<size_t>& shape);
Affine require_matrix(Manifest& manifest, const Name& name, const std::vector<size_t>& shape);
// As `require_matrix`, for a tensor whose name ends otherwise.
Affine require_weight(Manifest& manifest, const Name& tensor, const std::vector<size_t>& shape);

// Null if it is absent. Its channels are taken in the order of `outputs`.
std::unique_ptr<Norm> load_norm(Device& device, const Affine& affine, float epsilon,
                                const Order& outputs = {});
// The same for a matrix. With `int8`, float weights become Q8_0, in rows padded to whole blocks.
std::unique_ptr<Linear> load_linear(Device& device, const Affine& affine, bool int8 = false,
                                    const Order& outputs = {});

}  // namespace lathe::vision
