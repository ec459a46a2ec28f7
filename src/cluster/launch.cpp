#include "cluster/launch.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/modules.h"
#include "base/strings.h"

namespace lathe::cluster {
namespace {

constexpr std::string_view kModuleName = "lathe-mpi.so";

std::string_view launcher_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool user_chose_binding() {
  constexpr std::array kChoices{
      "OMPI_MCA_hwloc_base_binding_policy",    "OMPI_MCA_hwloc_base_cpu_list",
      "OMPI_MCA_hwloc_base_cpu_set",           "OMPI_MCA_orte_rankfile",
      "OMPI_MCA_rmaps_base_cpus_per_rank",     "OMPI_MCA_rmaps_rank_file_path",
      "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_hwloc_default_cpu_list"};
  const std::string_view mapping = launcher_variable("OMPI_MCA_rmaps_base_mapping_policy");
  return std::any_of(kChoices.begin(), kChoices.end(),
                     [](const char* name) { return !launcher_variable(name).empty(); }) ||
         contains(mapping, "PE=") || contains(mapping, "pe=");
}

// Open MPI 5 tells a rank nothing of its options, but they are in its own command line.
bool command_chose_binding(pid_t launcher) {
  constexpr std::array kChoices{"-BIND-TO", "-CPU-SET", "-CPU-LIST", "-CPUS-PER-",    "RANKFILE",
                                ":PE=",     "PE-LIST=", "_CPU_LIST", "BINDING_POLICY"};
  for (const std::string& argument : os::arguments_of(launcher)) {
    const std::string word = ascii::upper_case(argument);
    const auto is_in = [&](const char* choice) { return contains(word, choice); };
    if (std::any_of(kChoices.begin(), kChoices.end(), is_in)) return true;
  }
  return false;
}

// What mpirun starts leads a process group, and may be a script that started this process.
pid_t launcher_process() { return os::parent_of(getpgrp()).value_or(getppid()); }

std::filesystem::path find_module() {
  std::filesystem::path path = module_path(kModuleName);
  if (path_exists(path)) return path;
  fail(
      "{} ranks were launched, but lathe on {} has no MPI module beside it or at {}; install the "
      "package lathe-mpi, or install libopenmpi-dev and build again, or run without mpirun",
      launched_ranks(), host_name(), path.string());
}

}  // namespace

size_t launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* value = std::getenv(name)) return std::max(std::atoi(value), 1);
  }
  return 1;
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "an unnamed host";
}

void undo_default_binding() {
  const bool is_version_5 = !launcher_variable("PRTE_LAUNCHED").empty();
  if (!is_version_5 && launcher_variable("OMPI_MCA_orte_bound_at_launch").empty()) return;
  const pid_t launcher = launcher_process();
  if (user_chose_binding() || (is_version_5 && command_chose_binding(launcher))) return;
  const std::vector<int> cpus = os::cpus_of(launcher);
  const size_t own = os::cpus_of(0).size();
  if (own >= cpus.size()) return;
  // The daemon on another host than mpirun's does not show whether the user asked for this.
  if (is_version_5 && os::program_name(launcher) != "prte") {
    return log::warning(
        "the rank on {} is bound to {} of {} CPUs; unless you meant that, give mpirun --bind-to "
        "none",
        host_name(), own, cpus.size());
  }
  os::run_on(cpus);
}

// mpirun ignores one SIGTERM by then, and crashes on a second.
void limit_launchers_wait() {
  const pid_t launcher = launcher_process();
  if (is_among(os::program_name(launcher), {"orterun", "orted", "prte", "prted"}))
    os::kill_later(launcher, 3);
}

std::unique_ptr<Transport> open_mpi() {
  const std::string path = find_module();
  // Open MPI's own plugins look its symbols up globally.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    fail("the MPI module does not load on {} ({}); install openmpi-bin there", host_name(),
         dlerror());
  }
  const auto open = reinterpret_cast<OpenTransport>(dlsym(library, kOpenTransport));
  if (open == nullptr) fail("{} on {} is of another version of lathe", path, host_name());
  std::unique_ptr<Transport> transport(open());
  if (transport->ranks() != launched_ranks()) {
    fail("{} ranks were launched, but MPI on {} sees {}; use Open MPI's mpirun", launched_ranks(),
         host_name(), transport->ranks());
  }
  return transport;
}

}  // namespace lathe::cluster
