#include "server/management.h"

#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "host/model_paths.h"
#include "hub/short_names.h"
#include "server/models.h"
#include "server/route.h"
#include "server/server.h"

namespace lathe::server {
namespace {

using Source = ServedModel::Source;

// Held from the check of a change to the change, so that two cannot cross.
std::mutex changing_models;

// A folder's model is all of its repository, with any GGUF files there.
void remove_unless_needed(const ServedModel& download, const std::vector<ModelPointer>& models) {
  for (const ModelPointer& other : models) {
    const LocalModel& files = other->recipe.files;
    if (other.get() == &download || !files.is_download) continue;
    if (files.name == download.name()) {
      throw HttpError(409, fmt::format("{} is made from {}; delete that first", other->name(),
                                       download.name()));
    }
    if (files.name.starts_with(download.name() + ":")) {
      throw HttpError(409, fmt::format("{} would go with {}; delete that first", other->name(),
                                       download.name()));
    }
  }
  remove_download(download.name());
}

}  // namespace

Catalog& managed_catalog(const Site& site, std::string_view act) {
  Catalog* catalog = site.models.catalog();
  if (catalog != nullptr && site.options.allows_managing) return *catalog;
  throw HttpError(403, fmt::format("this server does not {} models; start it with --allow-manage{}",
                                   act, catalog == nullptr ? ", and without -m" : ""));
}

ModelPointer with_whole_name(const std::vector<ModelPointer>& models, std::string_view name) {
  const std::string wanted = hub::plain_name(name);
  const auto found =
      std::ranges::find(models, wanted, [](auto& model) { return hub::plain_name(model->name()); });
  return found == models.end() ? nullptr : *found;
}

void store_model(const CreatedModel& model, Catalog& catalog) {
  const std::lock_guard lock(changing_models);
  const ModelPointer holder = with_whole_name(catalog.scan(), model.preset.name);
  if (holder && holder->source != Source::kClient) {
    throw HttpError(409,
                    holder->name() + " is a file, a download or a preset; choose another name");
  }
  catalog.try_out(model.preset);
  catalog.created().store(model);
  catalog.scan();
  log::info("created {}", model.preset.name);
}

void delete_model(std::string_view name, Catalog& catalog) {
  const std::lock_guard lock(changing_models);
  const std::vector<ModelPointer> models = catalog.scan();
  const ModelPointer model = with_whole_name(models, name);
  if (!model) {
    throw HttpError(
        404, fmt::format("model not found, and deleting takes a whole name: \"{:.200}\"; {}", name,
                         catalog.offer()));
  }
  if (model->source == Source::kClient) {
    catalog.created().remove(model->name());
  } else if (model->source == Source::kFiles && model->recipe.files.is_download) {
    remove_unless_needed(*model, models);
  } else {
    throw HttpError(403,
                    model->name() + " is in --models-dir or the presets file; remove it there");
  }
  catalog.scan();
  log::info("deleted {}", model->name());
}

}  // namespace lathe::server
