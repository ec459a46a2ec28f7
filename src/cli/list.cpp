#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/log.h"
#include "base/units.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/quantize_flag.h"
#include "hub/inventory.h"
#include "hub/settings.h"

namespace lathe::cli {
namespace {

void list_cache() {
  const std::filesystem::path root = hub::cache_root();
  std::vector<hub::CachedModel> models = hub::list_models(root);
  for (hub::CachedModel& model : models) {
    model.commit = model.commit.empty() ? "partial" : model.commit.substr(0, 7);
  }
  for (const convert::Cache::Entry& copy : quantized_cache().entries()) {
    models.push_back({copy.name(), copy.bytes, "converted"});
  }
  if (models.empty()) {
    return log::info("there are no models in {}; `lathe pull org/repo` gets one", root.string());
  }
  size_t width = 0;
  for (const hub::CachedModel& model : models) width = std::max(width, model.name.size());
  fmt::print("{:{}}  {:>9}  {}\n", "NAME", width, "SIZE", "REVISION");
  for (const hub::CachedModel& model : models) {
    fmt::print("{:{}}  {:>9}  {}\n", utf8::printable(model.name), width, format_bytes(model.bytes),
               model.commit);
  }
}

}  // namespace

void add_list(CLI::App& app) {
  app.add_subcommand("list", "Show the models in the cache")->callback(list_cache);
}

}  // namespace lathe::cli
