#pragma once

#include <string_view>

#include "server/catalog.h"

// What --allow-manage lets the clients of any API do.
namespace lathe::server {

struct Site;

// Throws unless the server has that flag. `act` is a verb for the message: "delete".
Catalog& managed_catalog(const Site& site, std::string_view act);

// Null if there is none.
ModelPointer with_whole_name(const std::vector<ModelPointer>& models, std::string_view name);
// Throws unless it can run, and its name is free or that of another created model.
void store_model(const CreatedModel& model, Catalog& catalog);
// A created or downloaded one, by its whole name. Throws if another model needs it.
void delete_model(std::string_view name, Catalog& catalog);

}  // namespace lathe::server
