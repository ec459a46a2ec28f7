#include "vision/tower_weights.h"

#include <algorithm>

#include "base/error.h"
#include "formats/ternary_tensor.h"

namespace lathe::vision {
namespace {

bool holds_floats(const Tensor& tensor) {
  return !is_ternary(tensor.type) && block_info(tensor.type).weights == 1;
}

[[noreturn]] void refuse_type(const Tensor& tensor) {
  fail("{}: tensor {} has the type {}, which a projector cannot use there; get the F16 projector",
       tensor.file->path().string(), tensor.name, block_info(tensor.type).name);
}

// A row for each output: a convolution's kernel is flattened.
Tensor outputs_of(const Tensor& tensor, const Affine& affine) {
  Tensor matrix = tensor;
  matrix.shape = {tensor.shape.front(), tensor.rows() * tensor.columns() / tensor.shape.front()};
  return matrix.slice(affine.first_output, affine.outputs);
}

}  // namespace

size_t read_size(const Settings& settings, const Name& key, size_t usual) {
  return settings.from_gguf() ? settings.required_count(key) : settings.count(key).value_or(usual);
}

TowerShape read_sizes(const Settings& settings, const TowerShape& usual,
                      const std::string& heads_key, const std::string& blocks_key) {
  const auto read = [&](const Name& key, size_t size) {
    return read_size(settings, Name{"vision.", "vision_config."} + key, size);
  };
  return {.width = read({"embedding_length", "hidden_size"}, usual.width),
          .hidden = read({"feed_forward_length", "intermediate_size"}, usual.hidden),
          .heads = read({"attention.head_count", heads_key}, usual.heads),
          .blocks = read({"block_count", blocks_key}, usual.blocks),
          .patch = read_size(settings, kPatchKey, usual.patch)};
}

void check_shape(const Checkpoint& checkpoint, const TowerShape& shape) {
  const size_t multiple = shape.rotation == Rotation::kNone ? 1 : 4;
  if (shape.width % (shape.heads * multiple) != 0 || shape.head_size() > kMaxHeadSize) {
    fail(
        "{}: the vision encoder's width of {} does not divide into {} heads of at most {} "
        "channels{}",
        checkpoint.path().string(), shape.width, shape.heads, kMaxHeadSize,
        multiple == 1 ? "" : " and a multiple of 4");
  }
  if (shape.merge > TowerShape::kMaxMerge) {
    fail("{}: the projector merges {} patches on a side, and the limit is {}",
         checkpoint.path().string(), shape.merge, TowerShape::kMaxMerge);
  }
}

size_t stored_extent(const Checkpoint& checkpoint, const Name& name, size_t dimension) {
  const Tensor* tensor = checkpoint.find(name.in(checkpoint.container()));
  if (tensor == nullptr || dimension >= tensor->shape.size()) return 1;
  return std::max<size_t>(tensor->shape[dimension], 1);
}

std::string stored_prefix(const Checkpoint& checkpoint, std::string_view ending,
                          std::string_view usual) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.name.ends_with(ending))
      return tensor.name.substr(0, tensor.name.size() - ending.size());
  }
  return std::string(usual);
}

void require_activation(const Settings& settings, std::string_view wanted, const std::string& key) {
  const Name name{"", "vision_config." + key};
  if (const std::optional<std::string> stated = settings.text(name); stated && *stated != wanted)
    settings.refuse(name, fmt::format("must be {}, the only one that lathe runs here", wanted));
}

void require_rope_base(const Settings& settings, double wanted) {
  const Name key{"", "vision_config.rope_parameters.rope_theta"};
  if (settings.positive(key).value_or(wanted) != wanted)
    settings.refuse(key, fmt::format("must be {}, the only one that lathe runs", wanted));
}

Affine require_weight(Manifest& manifest, const Name& tensor, const std::vector<size_t>& shape) {
  const Weight weight = manifest.require(tensor, shape);
  if (is_ternary(weight.tensor->type)) refuse_type(*weight.tensor);
  return {weight, {}, 0, shape.front()};
}

Affine require_matrix(Manifest& manifest, const Name& name, const std::vector<size_t>& shape) {
  return require_weight(manifest, name.weight(), shape);
}

Affine require_affine(Manifest& manifest, const Name& name, const std::vector<size_t>& shape) {
  Affine affine = require_matrix(manifest, name, shape);
  affine.bias = manifest.require(name.bias(), {shape.front()});
  if (!holds_floats(*affine.bias.tensor)) refuse_type(*affine.bias.tensor);
  return affine;
}

std::unique_ptr<Norm> load_norm(Device& device, const Affine& affine, float epsilon,
                                const Order& outputs) {
  if (!affine.weight) return nullptr;
  return device.load_norm(
      {affine.weight.pick({}, outputs), epsilon, affine.bias.pick({}, outputs)});
}

std::unique_ptr<Linear> load_linear(Device& device, const Affine& affine, bool int8,
                                    const Order& outputs) {
  if (!affine.weight) return nullptr;
  const Tensor matrix = outputs_of(*affine.weight.tensor, affine);
  const Weight bias = affine.bias.pick({}, Order::slice(affine.first_output, affine.outputs));
  LinearWeights weights = LinearWeights{{&matrix}, bias}.pick(outputs);
  weights.matrix.columns = affine.inputs;
  if (int8 && holds_floats(matrix)) weights.matrix.recoded_as = BlockType::Q8_0;
  return device.load_linear(weights, {});
}

}  // namespace lathe::vision
