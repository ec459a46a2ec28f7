#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "server/catalog.h"

namespace lathe::server {

// A server's models: the one of -m, which is always loaded, or a catalog's. Any thread may call it.
class Models {
 public:
  Models(ServiceOptions service, std::unique_ptr<ChatEngine> engine, ModelFacts facts = {});
  Models(Host& host, CatalogOptions options, const LoadLimits& limits);

  // Null for the one of -m.
  Catalog* catalog() { return catalog_ ? &*catalog_ : nullptr; }
  size_t memory() const { return loaded_.value().memory(); }
  size_t most_loaded() const { return loaded_.value().most_models(); }

  // Those that can run, as the disk was at most `age` ago.
  std::vector<ModelPointer> list(std::chrono::seconds age = {});
  // The one that a request's `model` means, which for -m is any name. Throws unless there is
  // exactly one, and it can run.
  ModelPointer choose(std::string_view name);

  // See `LoadedModels`. The one of -m heeds no `keep_alive`.
  Loan lend(const ServedModel& model, std::optional<KeepAlive> keep_alive,
            const std::function<void()>& on_wait);
  Loan peek(const ServedModel& model);
  void unload(const ServedModel& model) { loaded_.value().unload(model.recipe.key); }

 private:
  ModelPointer only_;
  Loan loan_of_only_;
  std::optional<LoadedModels> loaded_;
  std::optional<Catalog> catalog_;
};

// The context in force, or that a load would give.
size_t context_of(const ServedModel& model, const Loan& loan);
// In llama-server's words.
const char* status_of(const Loan& loan);

}  // namespace lathe::server
