#include "engine/plan/residency.h"

#include <algorithm>
#include <vector>

#include "device/cpu/matrix_source.h"
#include "formats/adapter.h"

namespace lathe {
namespace {

size_t update_bytes(const Weight& weight) {
  const LowRankUpdate* update = weight.update;
  if (update == nullptr) return 0;
  return (update->up.rows() + update->down.columns()) * update->rank() * sizeof(float);
}

}  // namespace

std::vector<WeightUnit> weight_units(const Manifest& manifest, LayerRange layers,
                                     const TensorNames& further) {
  std::vector<WeightUnit> units;
  std::string_view last_name;
  for (const Manifest::Entry& entry : manifest.entries()) {
    if (!layers.holds(entry.name.layer().value_or(0)) &&
        !further.contains(entry.weight.tensor->name))
      continue;
    if (std::exchange(last_name, entry.name.gguf) != entry.name.gguf || units.empty())
      units.emplace_back();
    WeightUnit& unit = units.back();
    unit.tensors.push_back(entry.weight.tensor);
    unit.type = loaded_type(entry.weight);
    unit.weights += entry.weight.outputs() * entry.weight.inputs();
    unit.bytes += bytes_to_hold(entry.weight);
    unit.share = entry.share;
    unit.can_stay_mapped &= !entry.is_rearranged && can_stay_mapped(entry.weight);
  }
  return units;
}

size_t bytes_to_hold(const Weight& weight) { return loaded_bytes(weight) + update_bytes(weight); }

Residency place_weights(const Manifest& manifest, std::optional<size_t> budget,
                        size_t available_bytes, LayerRange layers, const TensorNames& further) {
  std::vector<WeightUnit> units = weight_units(manifest, layers, further);
  Residency residency;
  size_t wanted = 0;
  for (const WeightUnit& unit : units) {
    residency.total_bytes += unit.bytes;
    wanted += unit.share > 0 ? unit.bytes : 0;
  }
  const bool is_short = !budget && wanted > available_bytes / 20 * 19;
  // What is left must hold the cache, and the experts of the pass under way.
  const size_t room = budget.value_or(is_short ? available_bytes / 20 * 17 : wanted);

  std::erase_if(units, [](const WeightUnit& unit) { return unit.share == 0; });
  std::stable_sort(units.begin(), units.end(), [](const WeightUnit& a, const WeightUnit& b) {
    return std::pair(!a.can_stay_mapped, a.share) > std::pair(!b.can_stay_mapped, b.share);
  });
  for (const WeightUnit& unit : units) {
    const bool fits =
        residency.resident_bytes + unit.bytes <= room && !(is_short && unit.share < 1);
    const auto read = static_cast<size_t>(static_cast<double>(unit.bytes) * unit.share);
    residency.read_bytes += read;
    if (unit.share < 1) residency.read_expert_bytes += read;
    if (fits || !unit.can_stay_mapped) {
      residency.resident_bytes += unit.bytes;
      continue;
    }
    residency.mapped_bytes += unit.bytes;
    residency.read_mapped_bytes += read;
    for (const Tensor* tensor : unit.tensors) residency.mapped_tensors.insert(tensor->name);
  }
  return residency;
}

}  // namespace lathe
