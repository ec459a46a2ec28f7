#include <CLI/CLI.hpp>
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "host/model_paths.h"

namespace lathe::cli {
namespace {

// A name stands for a path or for a download, never both. As in every command, a path that exists
// wins.
size_t remove_path_or_download(const std::string& model) {
  const std::vector<convert::Cache::Entry> copies = copies_of_path(model);
  if (!is_downloaded(model) && copies_of_download(model).empty()) {
    return copies.empty() ? remove_download(model) : remove_copies(copies);
  }
  if (!path_exists(model.substr(0, model.rfind('+')))) {
    return remove_download(model);
  }
  const std::string remedy = fmt::format("`lathe rm --hub {}` removes the hub's model", model);
  if (copies.empty()) fail("{} is a path here, with no converted copy; {}", model, remedy);
  log::info("{} is a path here, so only its converted copies go; {}", model, remedy);
  return remove_copies(copies);
}

}  // namespace

void add_rm(CLI::App& app) {
  CLI::App* command = app.add_subcommand("rm", "Remove a model from the cache");
  const auto name = std::make_shared<std::string>();
  command->add_option("MODEL", *name, "org/repo for all of it, or one name that `list` shows")
      ->type_name("")
      ->required();
  const auto means_hub = std::make_shared<bool>();
  command->add_flag("--hub", *means_hub, "Take MODEL as a hub name, even if it is a path here too");
  set_examples(*command, {{"All of a repository", "lathe rm HuggingFaceTB/SmolLM2-135M-Instruct"},
                          {"One quant of it", "lathe rm org/repo:Q4_K_M"}});
  command->callback([name, means_hub] {
    const size_t freed = *means_hub ? remove_download(*name) : remove_path_or_download(*name);
    log::info("removed {}, freeing {}", *name, format_bytes(freed));
  });
}

}  // namespace lathe::cli
