// The routes with which llama-server's clients load, unload and watch models.
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "server/body.h"
#include "server/models.h"
#include "server/route.h"

namespace lathe::server::llama_server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kStatusInterval{50};
constexpr std::chrono::seconds kScanInterval{2};
constexpr std::chrono::seconds kWatchHeartbeat{10};

// Keeps a stream open, and keeps calling `look` until that returns false or the stream must end.
void keep_looking(Exchange& exchange, const std::function<bool()>& look) {
  Clock::time_point heard_at = Clock::now();
  exchange.open_stream(kEventStream);
  while (!exchange.server_stopping() && !exchange.peer_gone() && look()) {
    std::this_thread::sleep_for(kStatusInterval);
    if (Clock::now() - heard_at < kWatchHeartbeat) continue;
    exchange.write(":\n\n");
    heard_at = Clock::now();
  }
}

// Tells a client how the models differ from what it has been told.
class ModelWatch {
 public:
  ModelWatch(Models& models, Exchange& exchange) : models_(models), exchange_(exchange) {
    for (const ModelPointer& model : models_.list(kScanInterval)) told_[model->name()];
  }

  void report() {
    std::map<std::string, std::string> statuses;
    bool has_new_name = false;
    for (const ModelPointer& model : models_.list(kScanInterval)) {
      auto told = told_.extract(model->name());
      has_new_name |= told.empty();
      const Loan loan = models_.peek(*model);
      const std::string& status = statuses[model->name()] = status_of(loan);
      if (told && told.mapped() == status) continue;
      Json data = {{"status", status}};
      if (loan.engine) data["info"] = openai::model_entry(*model, loan);
      add(model->name(), "status_change")["data"] = std::move(data);
    }
    for (const auto& [name, status] : told_) add(name, "model_remove");
    if (has_new_name) add("*", "models_reload");
    told_ = std::move(statuses);
    // Only now, so that a client that does not read keeps no model loaded.
    for (const Json& event : std::exchange(events_, {})) send_event(exchange_, event);
  }

 private:
  Json& add(const std::string& model, const char* event) {
    return events_.emplace_back(Json{{"model", model}, {"event", event}});
  }

  Models& models_;
  Exchange& exchange_;
  std::map<std::string, std::string> told_;  // statuses, by name
  std::vector<Json> events_;
};

void confirm(Exchange& exchange) { exchange.reply(json_reply({{"success", true}})); }

}  // namespace

void confirm_loaded(const Service& /*service*/, Exchange& exchange) { confirm(exchange); }

void unload_model(const Site& site, Exchange& exchange) {
  if (site.models.catalog() == nullptr) {
    throw HttpError(501, "the model of -m stays loaded; serve without -m to unload models");
  }
  site.models.unload(*site.models.choose(read_body(exchange)["model"].text()));
  confirm(exchange);
}

void await_models(const std::atomic<bool>& ready, Exchange& exchange) {
  keep_looking(exchange, [&] { return !ready; });
}

void watch_models(const Site& site, Exchange& exchange) {
  if (exchange.request().method == "HEAD") {
    return exchange.reply({200, std::string(kEventStream), {}, {}});
  }
  ModelWatch watch(site.models, exchange);
  keep_looking(exchange, [&] {
    watch.report();
    return true;
  });
}

}  // namespace lathe::server::llama_server
