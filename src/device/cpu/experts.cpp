#include "device/cpu/experts.h"

namespace lathe {
namespace {

// `biases` has those of all of `matrices`, or is empty. `sums` are as `Matrices::multiply` left
// them.
void add_expert_bias(const kernels::Kernels& kernels, std::span<const float> biases,
                     const Matrices& matrices, size_t expert, const Tile& tile, float* sums) {
  if (biases.empty()) return;
  const float* bias = &biases[expert * matrices.outputs() + tile.first_output];
  for (size_t token = 0; token < tile.tokens; ++token, sums += kernels::kTileRows)
    kernels.add(sums, bias, tile.outputs, sums);
}

}  // namespace

ExpertMatrices::ExpertMatrices(Compute& compute, const ExpertWeights& weights,
                               const Placement& placement)
    : activation_(weights.activation),
      gate_(compute, weights.gate, placement),
      up_(compute, weights.up, placement),
      down_(compute, weights.down, placement),
      gate_bias_(weights.gate_bias.values()),
      up_bias_(weights.up_bias.values()),
      down_bias_(weights.down_bias.values()),
      used_(weights.router.experts) {}

void ExpertMatrices::fetch(Compute& compute, const CpuRoutes& routes) {
  for (const RowGroup& group : routes.groups) {
    compute.experts_used += used_[group.matrix] ? 0 : 1;
    used_[group.matrix] = true;
  }
  if (!gate_.is_mapped() && !up_.is_mapped() && !down_.is_mapped()) return;
  const size_t count = routes.groups.size();
  compute.pool.for_each(3 * count, [&](size_t task, size_t /*thread*/) {
    stack(task / count).read_ahead(routes.groups[task % count].matrix);
  });
}

// One row for each visit.
HostRows ExpertMatrices::activate(Compute& compute, const CpuRoutes& routes,
                                  HostRows inputs) const {
  const auto prepare_for = [&](const Matrices& matrices, Scratch<std::byte>& storage) {
    const auto input_of = [&](size_t visit) { return inputs[routes.visits[visit].row]; };
    return prepare_groups(compute, matrices, routes.groups, input_of, storage);
  };
  const auto for_gate = prepare_for(gate_, compute.prepared_inputs[0]);
  const auto for_up =
      up_.shares_input_with(gate_) ? for_gate : prepare_for(up_, compute.prepared_inputs[1]);
  const HostRows hidden =
      reserve_rows(compute.partial_results, routes.visits.size(), gate_.outputs());
  Work work = gate_.work(routes.visits.size(), routes.groups.size());
  work += up_.work(routes.visits.size(), routes.groups.size());
  const Profile::Step step(compute.profile, "experts' gate, up", work);
  for_group_tiles(compute, gate_, routes.groups,
                  [&](size_t index, const Tile& tile, size_t thread) {
                    const RowGroup& group = routes.groups[index];
                    float* gates = compute.thread_scratch[thread].reserve(2 * Tile::kFloats);
                    float* ups = gates + Tile::kFloats;
                    gate_.multiply(compute.kernels, group.matrix, for_gate[index], tile, gates);
                    up_.multiply(compute.kernels, group.matrix, for_up[index], tile, ups);
                    add_expert_bias(compute.kernels, gate_bias_, gate_, group.matrix, tile, gates);
                    add_expert_bias(compute.kernels, up_bias_, up_, group.matrix, tile, ups);
                    activate_tile(compute.kernels, activation_, tile, gates, ups,
                                  {hidden[group.first], group.count, hidden.width});
                  });
  return hidden;
}

void ExpertMatrices::add_to(Compute& compute, const CpuRoutes& routes, HostRows inputs,
                            HostRows out) const {
  if (routes.groups.empty()) return;
  const HostRows hidden = activate(compute, routes, inputs);
  const auto prepared = prepare_groups(
      compute, down_, routes.groups, [&](size_t visit) { return hidden[visit]; },
      compute.prepared_inputs[0]);
  const Profile::Step step(compute.profile, "experts' down",
                           down_.work(routes.visits.size(), routes.groups.size()));
  // A thread takes some outputs through every expert, so no two add to the same value.
  compute.pool.for_ranges(down_.strips(), [&](size_t begin, size_t end, size_t thread) {
    float* sums = compute.thread_scratch[thread].reserve(Tile::kFloats);
    for (size_t index = 0; index < routes.groups.size(); ++index) {
      const RowGroup& group = routes.groups[index];
      // These runs are short, so each one's end prefetches the start of the next.
      const std::byte* next_run = index + 1 < routes.groups.size()
                                      ? down_.strip_data(routes.groups[index + 1].matrix, begin)
                                      : nullptr;
      down_.for_tiles(begin, end, group.count, [&](const Tile& tile) {
        down_.multiply(compute.kernels, group.matrix, prepared[index], tile, sums,
                       tile.first_strip + tile.strips == end ? next_run : nullptr);
        add_expert_bias(compute.kernels, down_bias_, down_, group.matrix, tile, sums);
        for (size_t token = 0; token < tile.tokens; ++token) {
          const CpuRoutes::Visit& visit = routes.visits[group.first + tile.first_token + token];
          compute.kernels.add_scaled(sums + token * kernels::kTileRows, visit.weight, tile.outputs,
                                     out[visit.row] + tile.first_output);
        }
      });
    }
  });
}

}  // namespace lathe
