#include "server/models.h"

#include <fmt/ranges.h>

#include "base/strings.h"
#include "engine/plan/plan.h"

namespace lathe::server {

Models::Models(ServiceOptions service, std::unique_ptr<ChatEngine> engine, ModelFacts facts) {
  ModelOutline outline{std::move(facts), engine->stored_sampling(), engine->vision() != nullptr,
                       engine->context_size(), footprint_of(engine->plan())};
  only_ = std::make_shared<const ServedModel>(
      ServedModel{std::move(service), std::move(outline), unix_time()});
  loan_of_only_ = {std::move(engine),
                   false,
                   only_->name(),
                   std::chrono::system_clock::now(),
                   {},
                   only_->outline.footprint.bytes()};
}

Models::Models(Host& host, CatalogOptions options, const LoadLimits& limits) {
  catalog_.emplace(std::move(options), loaded_.emplace(host, limits));
}

std::vector<ModelPointer> Models::list(std::chrono::seconds age) {
  if (!catalog_) return {only_};
  std::vector<ModelPointer> models = catalog_->scan(age);
  std::erase_if(models, [](const ModelPointer& model) { return !model->problem.empty(); });
  return models;
}

ModelPointer Models::choose(std::string_view name) {
  if (!catalog_) return only_;
  const std::vector<ModelPointer> found = name.empty() ? list() : catalog_->meant_by(name);
  if (name.empty() && found.size() != 1) {
    throw RequestError("model", "model is required: " + catalog_->offer());
  }
  if (found.empty()) throw catalog_->unknown(name);
  if (found.size() > 1) {
    throw RequestError("model",
                       fmt::format("model is ambiguous: \"{:.200}\" could mean any one of {}", name,
                                   fmt::join(transformed(found, &ServedModel::name), ", ")));
  }
  if (!found.front()->problem.empty()) throw found.front()->failure(found.front()->problem);
  return found.front();
}

Loan Models::lend(const ServedModel& model, std::optional<KeepAlive> keep_alive,
                  const std::function<void()>& on_wait) {
  if (!loaded_) return loan_of_only_;
  Loan loan;
  try {
    loan = loaded_->lend(model.recipe, keep_alive, on_wait);
    loan.engine->check_health();
  } catch (const HttpError&) {
    throw;
  } catch (const Error& error) {
    if (!loan.engine) throw model.failure(error.what());
    unload(model);
    throw HttpError(503, model.name() + " has lost a file or a card, and will be loaded again",
                    {{"retry-after", "1"}});
  }
  return loan;
}

Loan Models::peek(const ServedModel& model) {
  return loaded_ ? loaded_->peek(model.recipe.key) : loan_of_only_;
}

size_t context_of(const ServedModel& model, const Loan& loan) {
  return loan.engine ? loan.engine->context_size() : model.outline.context_size;
}

const char* status_of(const Loan& loan) {
  if (loan.engine) return "loaded";
  return loan.is_on_its_way ? "loading" : "unloaded";
}

}  // namespace lathe::server
