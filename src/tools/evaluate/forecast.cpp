#include "tools/evaluate/forecast.h"

#include <algorithm>

#include "device/cpu/kernel_timer.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

// Multiply-adds per second: the best of a few rounds over `tiles` tiles of distinct weights.
double best_rate(KernelTimer& timer, const Plan& plan, ProductKind kind, size_t tiles) {
  const BlockType type = kind.type;
  kernels::MatrixKernel kernel = is_ternary(type)
                                     ? plan.kernels->ternary(kernels::TernaryScales::kPerBlock,
                                                             kernels::TernaryInputs::kPerBlock)
                                     : plan.kernels->matrix(type);
  size_t bytes = row_bytes(is_ternary(type) ? BlockType::TQ2_0 : type, KernelTimer::kColumns);
  if (kind.is_expanded) {
    bytes = bytes / block_info(type).bytes * kernel.expanded_block_bytes;
    kernel = *kernel.expanded;
  }
  double best = 0;
  for (size_t round = 0; round < 3; ++round) {
    best = std::max(best, timer.rate(kernel, bytes, tiles, kind.rows));
  }
  return best;
}

double read_bandwidth(KernelTimer& timer, const Plan& plan) {
  const size_t bytes = std::min(timer.bytes_beyond_caches(), plan.available_bytes / 4);
  const size_t tiles = bytes / (kernels::kTileRows * KernelTimer::kColumns * sizeof(float));
  return best_rate(timer, plan, {BlockType::F32, 1}, std::max<size_t>(tiles, 1)) * sizeof(float);
}

double attention_multiply_adds(const PartCosts& work, size_t tokens) {
  double total = 0;
  for (size_t seen = 1; seen <= tokens; ++seen) {
    total += static_cast<double>(work.per_seen * std::min(seen, work.most_seen));
    if (seen > work.most_seen) total += static_cast<double>(work.per_indexed * seen);
  }
  return total;
}

bool is_multiplied(const Manifest::Entry& entry) {
  return entry.share != 0 && entry.weight.tensor->shape.size() >= 2;
}

bool is_in_a_layer(const Manifest::Entry& entry) { return entry.name.gguf.starts_with("blk."); }

}  // namespace

std::map<ProductKind, double> prompt_work(const Architecture& architecture, const Plan& plan) {
  constexpr size_t kTokens = Forecast::kPromptTokens;
  constexpr size_t kMostTileTokens = 96;
  std::map<ProductKind, double> work;
  for (const Manifest::Entry& entry : architecture.manifest().entries()) {
    if (!is_multiplied(entry) || !is_in_a_layer(entry)) continue;
    const Tensor& tensor = *entry.weight.tensor;
    const ProductKind kind{entry.weight.is_master ? BlockType::TQ2_0 : tensor.type,
                           std::clamp<size_t>(plan.batch_size * entry.share, 1, kMostTileTokens),
                           plan.weights.expanded_tensors.contains(tensor.name)};
    work[kind] +=
        static_cast<double>(entry.weight.outputs() * entry.weight.inputs() * kTokens) * entry.share;
  }
  work[{BlockType::F16, kMostTileTokens}] +=
      attention_multiply_adds(architecture.dimensions().costs, kTokens);
  return work;
}

Forecast forecast(const Architecture& architecture, const Plan& plan) {
  const size_t loops = plan.depths.usual().loops;
  size_t head_bytes = 0;
  for (const Manifest::Entry& entry : architecture.manifest().entries()) {
    if (is_multiplied(entry) && !is_in_a_layer(entry)) head_bytes += entry.weight.tensor->bytes;
  }

  KernelTimer timer(*plan.kernels, plan.threads);
  Forecast result;
  result.bytes_per_second = read_bandwidth(timer, plan);
  const size_t block_bytes =
      plan.weights.read_bytes - std::min(head_bytes, plan.weights.read_bytes);
  result.bytes_per_token =
      plan.weights.read_bytes + (plan.depths.shifted() ? 0 : (loops - 1) * block_bytes);
  for (const auto& [kind, multiply_adds] : prompt_work(architecture, plan)) {
    result.prompt_seconds += loops * multiply_adds / best_rate(timer, plan, kind, 8 * plan.threads);
  }
  return result;
}

}  // namespace lathe
