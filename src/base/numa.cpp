#include "base/numa.h"

#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

#include "base/arithmetic.h"
#include "base/log.h"

namespace lathe::numa {
namespace {

using machine::Node;

// The nodes that have memory for us, as the system calls take them.
struct NodeMask {
  // Linux allows 1,024 nodes, and ignores the last bit that it is given.
  static constexpr size_t kBits = 1024 + 1;

  explicit NodeMask(std::span<const Node> nodes) {
    for (const Node& node : nodes) {
      if (node.has_memory) words.at(node.id / 64) |= uint64_t{1} << (node.id % 64);
    }
  }

  std::array<uint64_t, divide_up(kBits, 64)> words{};
};

std::vector<Node>& adopted() {
  static std::vector<Node> nodes;
  return nodes;
}

bool run_on(std::span<const Node> nodes) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (const Node& node : nodes) {
    for (const int cpu : node.cpus) CPU_SET(cpu, &cpus);
  }
  return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

bool interleave_over(std::span<const Node> nodes) {
  return syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, NodeMask(nodes).words.data(),
                 NodeMask::kBits) == 0;
}

Node current_node(const std::vector<Node>& nodes) {
  const int cpu = sched_getcpu();
  const auto found = std::find_if(nodes.begin(), nodes.end(), [cpu](const Node& node) {
    return std::find(node.cpus.begin(), node.cpus.end(), cpu) != node.cpus.end();
  });
  return found == nodes.end() ? nodes.front() : *found;
}

std::string name_nodes(const std::vector<Node>& nodes) {
  std::vector<int> ids;
  ids.reserve(nodes.size());
  for (const Node& node : nodes) ids.push_back(node.id);
  return fmt::format("node{} {}", ids.size() == 1 ? "" : "s", fmt::join(ids, ", "));
}

}  // namespace

void adopt(Mode mode, std::vector<Node> nodes) {
  adopted().clear();
  if (nodes.empty()) return log::warning("--numa has no effect: the system shows no NUMA nodes");
  if (mode == Mode::kNumactl) {
    return log::info("NUMA: keeping the inherited CPUs, on {}, and memory policy",
                     name_nodes(nodes));
  }
  if (mode == Mode::kIsolate) nodes = {current_node(nodes)};
  if (!run_on(nodes)) {
    return log::warning("--numa has no effect: threads cannot be bound ({})",
                        std::generic_category().message(errno));
  }
  const auto has_memory = [](const Node& node) { return node.has_memory; };
  if (std::any_of(nodes.begin(), nodes.end(), has_memory) && !interleave_over(nodes)) {
    log::warning(
        "--numa cannot place memory ({}), so a page goes to the node that first writes it; in a "
        "container, add the capability SYS_NICE",
        std::generic_category().message(errno));
  }
  log::info("NUMA: running on {}", name_nodes(nodes));
  adopted() = std::move(nodes);
}

const std::vector<Node>& adopted_nodes() { return adopted(); }

void bind_this_thread(const Node& node) { run_on({&node, 1}); }

void prefer_node(std::span<std::byte> memory, const Node& node) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  const uintptr_t begin = round_up(address, page);
  const uintptr_t end = round_up(address + memory.size(), page);
  if (begin == end || !node.has_memory) return;
  syscall(SYS_mbind, begin, end - begin, MPOL_PREFERRED, NodeMask({&node, 1}).words.data(),
          NodeMask::kBits, 0);
}

}  // namespace lathe::numa
