#include "base/topology.h"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace lathe::machine {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

Hwloc load_hwloc(unsigned long flags) {
  hwloc_topology_t made = nullptr;
  if (hwloc_topology_init(&made) != 0) fail_system("hwloc could not start");
  Hwloc topology(made, hwloc_topology_destroy);
  hwloc_topology_set_io_types_filter(made, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_flags(made, flags | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // Where /sys is not mounted, hwloc's Linux part would give up with a complaint on the terminal.
  if (access("/sys/devices/system/cpu/cpu0/topology", R_OK) != 0) {
    hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "linux");
  }
  if (hwloc_topology_load(made) != 0) fail_system("hwloc cannot read this machine's CPUs");
  return topology;
}

std::vector<int> cpus_in(hwloc_const_bitmap_t set) {
  std::vector<int> cpus;
  for (int cpu = hwloc_bitmap_first(set); cpu >= 0; cpu = hwloc_bitmap_next(set, cpu)) {
    cpus.push_back(cpu);
  }
  return cpus;
}

// hwloc's rank alone would not do: it also sets apart like cores that boost a little higher.
std::vector<int> efficiency_cpus(hwloc_topology_t topology) {
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> set(hwloc_bitmap_alloc(),
                                                                      hwloc_bitmap_free);
  std::vector<int> cpus;
  for (int kind = 0; kind < hwloc_cpukinds_get_nr(topology, 0); ++kind) {
    int rank = -1;
    unsigned count = 0;
    hwloc_info_s* facts = nullptr;
    hwloc_cpukinds_get_info(topology, kind, set.get(), &rank, &count, &facts, 0);
    const auto marks_efficiency = [rank](const hwloc_info_s& fact) {
      return std::string_view(fact.value) == "IntelAtom" ||
             (std::string_view(fact.name) == "DarwinCompatible" && rank == 0);
    };
    if (std::none_of(facts, facts + count, marks_efficiency)) continue;
    for (const int cpu : cpus_in(set.get())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

Topology::Topology() {
  // To name Intel's kinds of core, hwloc must run on each CPU in turn. Most machines have one kind.
  Hwloc loaded = load_hwloc(HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_cpukinds_get_nr(loaded.get(), 0) > 1) loaded = load_hwloc(0);
  hwloc_topology_t topology = loaded.get();

  efficiency_cpus_ = efficiency_cpus(topology);
  for (int i = 0; i < hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE); ++i) {
    cores_.push_back(cpus_in(hwloc_get_obj_by_type(topology, HWLOC_OBJ_CORE, i)->cpuset));
  }
  hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(topology);
  for (int i = 0; i < hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE); ++i) {
    const hwloc_obj* node = hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, i);
    const bool has_memory =
        node->attr->numanode.local_memory > 0 && hwloc_bitmap_isset(allowed, node->os_index) != 0;
    nodes_.push_back({static_cast<int>(node->os_index), cpus_in(node->cpuset), has_memory});
  }
  std::ranges::sort(nodes_, [](const Node& a, const Node& b) { return a.id < b.id; });
}

size_t Topology::fast_cores(std::span<const int> cpus) const {
  std::set<int> counted(cpus.begin(), cpus.end());
  for (const int cpu : efficiency_cpus_) counted.erase(cpu);
  if (counted.empty()) counted.insert(cpus.begin(), cpus.end());
  size_t cores = 0;
  for (const std::vector<int>& core : cores_) {
    const size_t before = counted.size();
    for (const int cpu : core) counted.erase(cpu);
    if (counted.size() < before) ++cores;
  }
  return cores + counted.size();  // a CPU of no known core is one by itself
}

// hwloc gives a node that is memory alone (HBM, CXL) the CPUs near it. Linux numbers such nodes
// last, so a CPU belongs to the first node that has it.
std::vector<Node> Topology::nodes(std::span<const int> cpus) const {
  std::set<int> unclaimed(cpus.begin(), cpus.end());
  std::vector<Node> found;
  for (Node node : nodes_) {
    std::erase_if(node.cpus, [&](int cpu) { return unclaimed.erase(cpu) == 0; });
    if (!node.cpus.empty()) found.push_back(std::move(node));
  }
  return found;
}

}  // namespace lathe::machine
