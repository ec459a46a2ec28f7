#include "cli/numa_flag.h"

#include <CLI/CLI.hpp>
#include <map>
#include <string>

#include "base/numa.h"

namespace lathe::cli {

CLI::Option* add_numa_flag(CLI::App& command) {
  const std::map<std::string, numa::Mode> modes{{"distribute", numa::Mode::kDistribute},
                                                {"isolate", numa::Mode::kIsolate},
                                                {"numactl", numa::Mode::kNumactl}};
  const bool is_for_one_side = command.get_parent() == nullptr;
  const auto adopt = [modes, is_for_one_side](const std::string& name) {
    if (is_for_one_side) {
      throw CLI::ValidationError("--numa holds for both models; give it to the command itself");
    }
    numa::adopt(modes.at(name));
  };
  return command
      .add_option_function<std::string>(
          "--numa", adopt,
          "Spread over all NUMA nodes, keep to one, or keep the placement that numactl gave")
      ->transform(CLI::IsMember(modes, CLI::ignore_case));
}

}  // namespace lathe::cli
