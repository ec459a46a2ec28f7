#include <CLI/CLI.hpp>
#include <memory>

#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "hub/inventory.h"
#include "hub/settings.h"

namespace lathe::cli {

void add_rm(CLI::App& app) {
  CLI::App* command = app.add_subcommand("rm", "Remove a model from the cache");
  const auto name = std::make_shared<std::string>();
  command->add_option("MODEL", *name, "org/repo for all of it, or org/repo:quant for one quant")
      ->type_name("")
      ->required();
  command->callback([name] {
    const size_t freed = hub::remove_model(hub::cache_root(), *name);
    log::info("removed {}, freeing {}", *name, format_bytes(freed));
  });
}

}  // namespace lathe::cli
