#include "base/topology.h"

#include <hwloc.h>

#include <cstdlib>
#include <string>
#include <tuple>
#include <vector>

#include "support/support.h"

namespace lathe::test {
namespace {

// A machine in hwloc's synthetic notation, which reaches `Topology` as an XML file.
class MadeUpMachine {
 public:
  explicit MadeUpMachine(const char* shape) {
    hwloc_topology_init(&topology_);
    hwloc_topology_set_flags(topology_, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    EXPECT_EQ(hwloc_topology_set_synthetic(topology_, shape), 0);
    EXPECT_EQ(hwloc_topology_load(topology_), 0);
  }
  ~MadeUpMachine() {
    hwloc_bitmap_free(set_);
    hwloc_topology_destroy(topology_);
  }

  void add_kind(const char* cpus, int rank, std::string name, std::string value) {
    hwloc_info_s fact{name.data(), value.data()};
    hwloc_bitmap_list_sscanf(set_, cpus);
    EXPECT_EQ(hwloc_cpukinds_register(topology_, set_, rank, 1, &fact, 0), 0);
  }

  void allow_memory(const char* nodes) {
    hwloc_bitmap_list_sscanf(set_, nodes);
    EXPECT_EQ(hwloc_topology_allow(topology_, nullptr, set_, HWLOC_ALLOW_FLAG_CUSTOM), 0);
  }

  void remove_memory(unsigned node) {
    auto& memory = hwloc_get_numanode_obj_by_os_index(topology_, node)->attr->numanode;
    memory.local_memory = 0;
    memory.page_types_len = 0;
  }

  machine::Topology read() const {
    const TempFolder folder;
    const std::string file = folder.path() / "machine.xml";
    EXPECT_EQ(hwloc_topology_export_xml(topology_, file.c_str(), 0), 0);
    setenv("HWLOC_XMLFILE", file.c_str(), 1);
    machine::Topology topology;
    unsetenv("HWLOC_XMLFILE");
    return topology;
  }

 private:
  hwloc_topology_t topology_ = nullptr;
  hwloc_bitmap_t set_ = hwloc_bitmap_alloc();
};

using NodeFacts = std::vector<std::tuple<int, std::vector<int>, bool>>;

NodeFacts node_facts(const MadeUpMachine& made, const std::vector<int>& cpus) {
  NodeFacts found;
  for (const machine::Node& node : made.read().nodes(cpus)) {
    found.emplace_back(node.id, node.cpus, node.has_memory);
  }
  return found;
}

const std::vector kEightCpus{0, 1, 2, 3, 4, 5, 6, 7};

TEST(Topology, CountsSiblingsOnce) {
  const machine::Topology topology = MadeUpMachine("core:4 pu:2").read();
  EXPECT_EQ(topology.fast_cores(kEightCpus), 4);
  EXPECT_EQ(topology.fast_cores(std::vector{0, 1, 2, 99}), 3);
}

TEST(Topology, LeavesOutIntelsEfficiencyCoresButNotThoseThatBoostLess) {
  MadeUpMachine made("core:4 pu:2");
  made.add_kind("0-1", 2, "CoreType", "IntelCore");
  made.add_kind("2-5", 1, "CoreType", "IntelCore");
  made.add_kind("6-7", 0, "CoreType", "IntelAtom");
  EXPECT_EQ(made.read().fast_cores(kEightCpus), 3);
  EXPECT_EQ(made.read().fast_cores(std::vector{6, 7}), 1);
}

TEST(Topology, LeavesOutApplesEfficiencyCores) {
  MadeUpMachine made("core:8 pu:1");
  made.add_kind("0-1", 0, "DarwinCompatible", "apple,icestorm;ARM,v8");
  made.add_kind("2-7", 1, "DarwinCompatible", "apple,firestorm;ARM,v8");
  EXPECT_EQ(made.read().fast_cores(kEightCpus), 6);
}

TEST(Topology, KeepsCoresThatDifferInFrequencyAlone) {
  MadeUpMachine made("core:8 pu:1");
  made.add_kind("0-5", 0, "FrequencyMaxMHz", "4800");
  made.add_kind("6-7", 1, "FrequencyMaxMHz", "5000");
  EXPECT_EQ(made.read().fast_cores(kEightCpus), 8);
}

TEST(Topology, NodesHoldOnlyTheCpusAndMemoryThatTheProcessMayUse) {
  MadeUpMachine made("pack:4 [numa(memory=1GB)] core:2 pu:2");
  made.remove_memory(1);
  made.allow_memory("0-2");
  const NodeFacts expected{{0, {1, 2}, true}, {1, {4, 5}, false}, {3, {12}, false}};
  EXPECT_EQ(node_facts(made, {1, 2, 4, 5, 12}), expected);
  EXPECT_EQ(node_facts(made, {}), NodeFacts{});
}

TEST(Topology, ANodeOfMemoryAloneGetsNoCpus) {
  const MadeUpMachine made("pack:2 [numa(memory=1GB)] [numa(memory=1GB)] core:2 pu:1");
  const NodeFacts expected{{0, {0, 1}, true}, {2, {2, 3}, true}};
  EXPECT_EQ(node_facts(made, {0, 1, 2, 3}), expected);
}

}  // namespace
}  // namespace lathe::test
