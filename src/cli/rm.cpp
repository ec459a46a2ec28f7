#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/model_paths.h"
#include "hub/inventory.h"
#include "hub/settings.h"

namespace lathe::cli {
namespace {

bool is_downloaded(const std::string& model) {
  const auto models = hub::list_models(hub::cache_root());
  const std::string prefix = ascii::upper_case(model) + ":";
  return std::any_of(models.begin(), models.end(), [&](const hub::CachedModel& cached) {
    return (ascii::upper_case(cached.name) + ":").starts_with(prefix);
  });
}

void remove_from_cache(const std::string& model) {
  const std::vector<convert::Cache::Entry> copies = quantized_copies(model);
  if (copies.empty() && model.find('+') != std::string::npos) {
    fail("{} is not in the cache; `lathe list` shows what is", model);
  }
  size_t freed =
      copies.empty() || is_downloaded(model) ? hub::remove_model(hub::cache_root(), model) : 0;
  for (const convert::Cache::Entry& copy : copies) {
    convert::Cache::remove(copy);
    freed += copy.bytes;
  }
  log::info("removed {}, freeing {}", model, format_bytes(freed));
}

}  // namespace

void add_rm(CLI::App& app) {
  CLI::App* command = app.add_subcommand("rm", "Remove a model from the cache");
  const auto name = std::make_shared<std::string>();
  command->add_option("MODEL", *name, "org/repo for all of it, or one name that `list` shows")
      ->type_name("")
      ->required();
  set_examples(*command, {{"All of a repository", "lathe rm HuggingFaceTB/SmolLM2-135M-Instruct"},
                          {"One quant of it", "lathe rm org/repo:Q4_K_M"}});
  command->callback([name] { remove_from_cache(*name); });
}

}  // namespace lathe::cli
