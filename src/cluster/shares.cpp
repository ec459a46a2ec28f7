#include "cluster/shares.h"

#include <algorithm>
#include <cmath>

#include "engine/plan/split.h"

namespace lathe::cluster {
namespace {

// Reading a dense model's weights takes about as long as multiplying this many rows by them.
constexpr double kDenseFixedRows = 12;

// Rank 0 also holds the head, the projector and a draft model.
std::vector<LayerRange> ranges_by_memory(const Architecture& architecture,
                                         const EngineOptions& options,
                                         std::span<const RankMemory> ranks,
                                         size_t projector_bytes) {
  const Manifest& manifest = architecture.manifest();
  std::vector<size_t> sizes(architecture.dimensions().layers);
  size_t ends = 0;
  for (const Manifest::Entry& entry : manifest.entries()) {
    const std::optional<size_t> layer = entry.name.layer();
    if (entry.share > 0) (layer ? sizes[*layer] : ends) += bytes_to_hold(entry.weight);
  }
  const size_t guests = projector_bytes + draft_footprint(options, SIZE_MAX).resident_bytes;
  std::vector<size_t> capacities;
  for (const RankMemory& rank : ranks) {
    const bool leads = capacities.empty();
    size_t room = rank.free_bytes - std::min(rank.free_bytes, leads ? guests : 0);
    room = std::min(room, rank.weights_budget.value_or(room));
    capacities.push_back(room - std::min(room, leads ? ends : 0));
  }
  return split_layers(sizes, capacities, architecture.dimensions().last_cut);
}

}  // namespace

std::vector<Plan> plan_shares(const Architecture& architecture, const EngineOptions& options,
                              std::span<const RankMemory> ranks, size_t projector_bytes) {
  const std::vector<LayerRange> ranges =
      options.layer_split.empty()
          ? ranges_by_memory(architecture, options, ranks, projector_bytes)
          : split_layers(std::vector<size_t>(architecture.dimensions().layers, 1),
                         options.layer_split, architecture.dimensions().last_cut);
  const auto plan_all = [&](size_t context_size) {
    std::vector<Plan> plans;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      EngineOptions own = options;
      own.context_size = context_size;
      own.weights_budget = ranks[rank].weights_budget;
      if (rank > 0) own.draft_model.clear();
      plans.push_back(make_plan(architecture, own, ranks[rank].free_bytes,
                                rank == 0 ? projector_bytes : 0, ranges.at(rank)));
    }
    return plans;
  };
  const auto least = [](const std::vector<Plan>& plans, size_t Plan::*figure) {
    size_t value = SIZE_MAX;
    for (const Plan& plan : plans) value = std::min(value, plan.*figure);
    return value;
  };
  std::vector<Plan> plans = plan_all(least(plan_all(options.context_size), &Plan::context_size));
  const size_t pages = least(plans, &Plan::further_pages);
  const size_t snapshots = least(plans, &Plan::snapshots);
  for (Plan& plan : plans) {
    plan.further_pages = pages;
    plan.snapshots = snapshots;
  }
  return plans;
}

Plan leading_plan(std::span<const Plan> shares) {
  Plan plan = shares.front();
  for (const Plan& share : shares.subspan(1)) {
    plan.weights.total_bytes += share.weights.total_bytes;
    plan.weights.read_bytes += share.weights.read_bytes;
    plan.weights.read_expert_bytes += share.weights.read_expert_bytes;
    plan.cache_bytes_per_token += share.cache_bytes_per_token;
  }
  // A chunk of a prompt reads nearly all experts, and from disk nothing but their size matters.
  double held_bytes = 0;
  bool reads_disk = false;
  for (const Plan& share : shares) {
    held_bytes += static_cast<double>(share.weights.resident_bytes + share.weights.mapped_bytes);
    reads_disk |= share.reads_disk();
  }
  const double fixed_rows = kDenseFixedRows * held_bytes / plan.weights.read_bytes;
  plan.pipeline = {shares.size(), reads_disk ? HUGE_VAL : fixed_rows};
  return plan;
}

}  // namespace lathe::cluster
