#include "device/cpu/linear.h"

#include <algorithm>
#include <array>

namespace lathe {
namespace {

using kernels::kTileRows;

using PreparedInputs = std::array<CpuLinear::Input, Compute::kMaxSharedProducts>;

void show_to_observer(const Compute& compute, const CpuInput& input,
                      std::span<const CpuLinear* const> linears) {
  HostRows rows = input.rows;
  std::vector<float> normalised;
  if (input.norm != nullptr) {
    normalised.resize(rows.count * rows.width);
    rows = {normalised.data(), rows.count, rows.width};
    for (size_t row = 0; row < rows.count; ++row) {
      input.norm->apply(compute.kernels, input.rows[row], rows[row]);
    }
  }
  for (const CpuLinear* linear : linears) compute.observe_inputs(linear->tensor_name(), rows);
}

Profile::Step profile_products(const Compute& compute, std::span<const CpuLinear* const> linears,
                               size_t tokens) {
  if (compute.profile == nullptr) return {nullptr, ""};
  std::string name;
  Work work;
  for (const CpuLinear* linear : linears) {
    work += linear->matrix().work(tokens);
    if (!compute.profile->by_operation()) continue;
    name.append(name.empty() ? "" : ", ").append(role_of_tensor(linear->tensor_name()));
  }
  return {compute.profile, name, work};
}

const float* normalise(const kernels::Kernels& kernels, const CpuNorm* norm, const float* values,
                       float* scratch) {
  if (norm == nullptr) return values;
  norm->apply(kernels, values, scratch);
  return scratch;
}

// The input in the form that each matrix takes. Matrices that agree on the form share one copy.
PreparedInputs prepare(Compute& compute, const CpuInput& input,
                       std::span<const CpuLinear* const> linears) {
  if (compute.observe_inputs) show_to_observer(compute, input, linears);
  const Profile::Step step(compute.profile, "preparing inputs");
  const HostRows rows = input.rows;
  PreparedInputs prepared{};
  std::array<bool, Compute::kMaxSharedProducts> is_own{};
  for (size_t i = 0; i < linears.size(); ++i) {
    const Matrices& matrix = linears[i]->matrix();
    const auto is_twin = [&](const CpuLinear* other) {
      return matrix.shares_input_with(other->matrix()) &&
             other->input_norm().if_present() == nullptr;
    };
    const size_t twin = std::find_if(linears.begin(), linears.end(), is_twin) - linears.begin();
    is_own.at(i) = twin >= i || linears[i]->input_norm().if_present() != nullptr;
    if (!is_own[i]) {
      prepared[i] = prepared[twin];
      continue;
    }
    const size_t bytes = matrix.input_kernel()->bytes_per_token(rows.width) * rows.count;
    prepared[i].whole = {compute.prepared_inputs[i].reserve(bytes), rows.width, rows.count};
  }
  compute.pool.for_each(rows.count, [&](size_t token, size_t thread) {
    float* scratch = compute.thread_scratch[thread].reserve(3 * rows.width);
    const float* values = normalise(compute.kernels, input.norm, rows[token], scratch);
    for (size_t i = 0; i < linears.size(); ++i) {
      if (!is_own[i]) continue;
      const CpuNorm* own = linears[i]->input_norm().if_present();
      linears[i]->matrix().prepare(normalise(compute.kernels, own, values, scratch + rows.width),
                                   token, prepared[i].whole, scratch + 2 * rows.width);
    }
  });
  for (size_t i = 0; i < linears.size(); ++i) {
    const std::optional<LowRankProduct>& update = linears[i]->update();
    if (!update || input.adapter_scale == 0) continue;
    prepared[i].reduced = update->reduce(compute, input, compute.reduced_inputs[i]);
  }
  return prepared;
}

void multiply_strips(Compute& compute, const CpuProduct& product, const CpuLinear::Input& input,
                     size_t begin, size_t end, size_t thread) {
  float* sums = compute.thread_scratch[thread].reserve(Tile::kFloats);
  product.linear->matrix().for_tiles(begin, end, input.whole.tokens, [&](const Tile& tile) {
    product.linear->multiply(compute.kernels, input, tile, sums);
    for (size_t token = 0; token < tile.tokens; ++token) {
      float* out = product.out[tile.first_token + token] + tile.first_output;
      if (product.accumulates) {
        compute.kernels.add(out, sums + token * kTileRows, tile.outputs, out);
      } else {
        std::copy_n(sums + token * kTileRows, tile.outputs, out);
      }
    }
  });
}

}  // namespace

CpuLinear::CpuLinear(Compute& compute, const LinearWeights& weights, const Placement& placement)
    : tensor_name_(weights.matrix.tensor->name),
      matrix_(compute, std::span(&weights.matrix, 1), placement),
      input_norm_(weights.input_norm),
      bias_(weights.bias.values()) {
  if (weights.matrix.update != nullptr)
    update_.emplace(compute.kernels, LowRankRows(weights.matrix));
}

void CpuLinear::multiply(const kernels::Kernels& kernels, const Input& input, const Tile& tile,
                         float* out) const {
  matrix_.multiply(kernels, 0, input.whole, tile, out);
  if (update_ && input.reduced.tokens > 0) {
    update_->add_to(kernels, input.reduced, tile.first_strip, tile.strips, tile.first_token,
                    tile.tokens, out);
  }
  if (bias_.empty()) return;
  for (size_t token = 0; token < tile.tokens; ++token) {
    float* sums = out + token * kTileRows;
    kernels.add(sums, &bias_[tile.first_output], tile.outputs, sums);
  }
}

CpuLinear::Input prepare_input(Compute& compute, const CpuInput& input, const CpuLinear& linear) {
  return prepare(compute, input, std::array{&linear})[0];
}

void project(Compute& compute, const CpuInput& input, std::span<const CpuProduct> products) {
  if (input.rows.count == 0) return;
  std::array<const CpuLinear*, Compute::kMaxSharedProducts> linears{};
  size_t count = 0;
  size_t strips = 0;
  for (const CpuProduct& product : products) {
    linears.at(count++) = product.linear;
    strips += product.linear->strips();
  }
  const PreparedInputs prepared = prepare(compute, input, {linears.data(), count});
  const Profile::Step step = profile_products(compute, {linears.data(), count}, input.rows.count);
  compute.pool.for_ranges(strips, [&](size_t begin, size_t end, size_t thread) {
    size_t first = 0;
    for (size_t i = 0; i < count; ++i) {
      const size_t last = first + linears[i]->strips();
      multiply_strips(compute, products[i], prepared[i], std::clamp(begin, first, last) - first,
                      std::clamp(end, first, last) - first, thread);
      first = last;
    }
  });
}

void project_gated(Compute& compute, const CpuInput& input, const CpuLinear& gate,
                   const CpuLinear& up, HostRows out, GatedActivation activation) {
  if (input.rows.count == 0) return;
  const PreparedInputs prepared = prepare(compute, input, std::array{&gate, &up});
  const Profile::Step step = profile_products(compute, std::array{&gate, &up}, out.count);
  compute.pool.for_ranges(gate.strips(), [&](size_t begin, size_t end, size_t thread) {
    float* gates = compute.thread_scratch[thread].reserve(2 * Tile::kFloats);
    float* ups = gates + Tile::kFloats;
    gate.matrix().for_tiles(begin, end, out.count, [&](const Tile& tile) {
      gate.multiply(compute.kernels, prepared[0], tile, gates);
      up.multiply(compute.kernels, prepared[1], tile, ups);
      activate_tile(compute.kernels, activation, tile, gates, ups, out);
    });
  });
}

}  // namespace lathe
