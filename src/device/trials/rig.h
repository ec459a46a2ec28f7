#pragma once

#include <deque>
#include <random>

#include "device/trials/trials.h"

namespace lathe {

// One device's side of a trial. It makes up shapes and data, the same on each side, and keeps
// results.
class Rig {
 public:
  Rig(Device& on, uint32_t seed) : device(on), is_small_(seed == 0), random_(seed) {}

  // The first if the seed is 0.
  template <class Value = size_t>
  Value among(std::initializer_list<std::type_identity_t<Value>> choices) {
    return choices.begin()[is_small_ ? 0 : random_() % choices.size()];
  }
  bool flag() { return among<bool>({true, false}); }
  // From -1 to 1.
  std::vector<float> values(size_t count);
  // These have gaps between them, unless they are `packed`.
  Rows rows(size_t count, size_t width);
  Rows packed(size_t count, size_t width) { return holding(values(count * width), width); }
  Rows holding(const std::vector<float>& values, size_t width);

  // They last as long as the rig, and may be changed before they are loaded.
  Tensor& tensor(BlockType type, size_t rows, size_t columns);
  WeightStack stack(BlockType type, size_t count, size_t rows, size_t columns);
  Weight vector(size_t size) { return {&tensor(BlockType::F32, 1, size)}; }
  const Norm& norm(size_t size, bool has_bias = false);

  void keep(Rows rows) { results_.push_back(device.download(rows)); }
  void keep(std::vector<float> values) { results_.push_back(std::move(values)); }
  const std::vector<std::vector<float>>& results() const { return results_; }

  Device& device;

 private:
  std::vector<std::byte> blocks(BlockType type, size_t weights);

  bool is_small_;
  std::mt19937 random_;
  std::deque<Tensor> tensors_;
  std::vector<Constant> constants_;
  std::vector<std::unique_ptr<Norm>> norms_;
  std::vector<std::vector<float>> results_;
};

void add_product_trials(std::vector<Trial>& trials);
void add_row_trials(std::vector<Trial>& trials);
void add_cache_trials(std::vector<Trial>& trials);

}  // namespace lathe
