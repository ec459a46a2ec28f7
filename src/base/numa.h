#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/machine.h"

// Placement of threads and memory on a machine with several memory nodes. As with numactl, one
// choice holds for the whole process.
namespace lathe::numa {

enum class Mode {
  kDistribute,  // over all nodes
  kIsolate,     // on the node that is running this thread
  kNumactl,     // as the process inherited it
};

// Confines this thread, and those that it starts later, to the nodes that `mode` picks, and deals
// their memory out over them page by page. Call it before starting threads.
void adopt(Mode mode, std::vector<machine::Node> nodes = machine::nodes());
// None unless `adopt` picked some.
const std::vector<machine::Node>& adopted_nodes();

// These two are for speed alone, and a refusal leaves things as `adopt` set them.
void bind_this_thread(const machine::Node& node);
// Applies to the untouched pages that begin within `memory`. A full node spills to the others.
void prefer_node(std::span<std::byte> memory, const machine::Node& node);

}  // namespace lathe::numa
