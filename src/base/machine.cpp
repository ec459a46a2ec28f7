#include "base/machine.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

namespace lathe::machine {
namespace {

namespace fs = std::filesystem;

// What follows `key` on the first line that starts with it.
std::string line_after(const fs::path& file, std::string_view key = {}) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

// Nothing for "max" and -1, the two spellings of no limit.
std::optional<size_t> read_amount(const fs::path& file, std::string_view key = {},
                                  size_t column = 0) {
  std::istringstream words(line_after(file, key));
  int64_t amount = -1;
  for (size_t i = 0; i <= column; ++i) words >> amount;
  if (!words || amount < 0) return std::nullopt;
  return amount;
}

void tighten(std::optional<size_t>& limit, size_t value) {
  limit = std::min(limit.value_or(value), value);
}

void apply_quota(GroupLimits& limits, std::optional<size_t> quota, std::optional<size_t> period) {
  if (quota && period > 0) tighten(limits.cores, std::max<size_t>(*quota / *period, 1));
}

void apply_memory(GroupLimits& limits, const fs::path& limit_file, const fs::path& usage_file,
                  std::string_view prefix) {
  const std::optional<size_t> limit = read_amount(limit_file);
  if (!limit) return;
  // Cached files count as used, but give way when memory is needed.
  const fs::path stat = limit_file.parent_path() / "memory.stat";
  const size_t cached = read_amount(stat, fmt::format("{}inactive_file ", prefix)).value_or(0) +
                        read_amount(stat, fmt::format("{}active_file ", prefix)).value_or(0);
  const size_t usage = read_amount(usage_file).value_or(0);
  tighten(limits.free_memory, *limit - std::min(*limit, usage - std::min(usage, cached)));
}

void apply_group(GroupLimits& limits, const fs::path& group) {
  apply_quota(limits, read_amount(group / "cpu.max"), read_amount(group / "cpu.max", {}, 1));
  apply_quota(limits, read_amount(group / "cpu.cfs_quota_us"),
              read_amount(group / "cpu.cfs_period_us"));
  apply_memory(limits, group / "memory.max", group / "memory.current", "");
  apply_memory(limits, group / "memory.limit_in_bytes", group / "memory.usage_in_bytes", "total_");
}

size_t allowed_physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return std::thread::hardware_concurrency();
  }
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string siblings =
        line_after(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
  }
  return cores.size();
}

}  // namespace

GroupLimits group_limits(const fs::path& root) {
  GroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path"; version 2 has no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    apply_group(limits, group);
    for (const fs::path& part : fs::path(path).relative_path()) apply_group(limits, group /= part);
  }
  return limits;
}

size_t usable_cores() {
  const size_t cores = std::max<size_t>(allowed_physical_cores(), 1);
  return std::min(cores, group_limits().cores.value_or(cores));
}

size_t available_memory() {
  const size_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const std::optional<size_t> kibibytes = read_amount("/proc/meminfo", "MemAvailable:");
  const size_t system = kibibytes ? *kibibytes * 1024 : installed;
  return std::min(system, group_limits().free_memory.value_or(system));
}

std::string cpu_name() {
  const std::string name = line_after("/proc/cpuinfo", "model name\t: ");
  return name.empty() ? "unknown CPU" : name;
}

}  // namespace lathe::machine
