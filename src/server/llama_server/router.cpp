// The routes with which llama-server's clients download, load, unload, delete and watch models.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/log.h"
#include "base/strings.h"
#include "hub/names.h"
#include "hub/short_names.h"
#include "server/body.h"
#include "server/downloads.h"
#include "server/management.h"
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

void reload_if_asked(const Site& site, const HttpRequest& request) {
  Catalog* catalog = site.models.catalog();
  if (catalog == nullptr || !is_in_list(query_value(request, "reload"), "true 1")) return;
  try {
    catalog->reload();
  } catch (const Error& error) {
    // It may quote the file, which is not for clients.
    log::warning("the presets stay as they were: {}", error.what());
    throw HttpError(500,
                    "the presets file is wrong, so nothing changed; the server's log says why");
  }
}

// llama-server has an entry for each file.
Json progress_of(const Downloads::Status& download) {
  return {{download.name, {{"done", download.done}, {"total", download.total}}}};
}

// Tells a client how the models differ from what it has been told.
class ModelWatch {
 public:
  ModelWatch(const Site& site, Exchange& exchange)
      : models_(site.models), downloads_(site.downloads), exchange_(exchange) {
    for (const ModelPointer& model : models_.list(kScanInterval)) told_[model->name()];
    for (const Downloads::Status& download : downloads_.statuses()) {
      if (download.stage != Downloads::Stage::kRunning) told_downloads_[download.number] = download;
    }
  }

  void report() {
    compare_downloads();
    compare_models();
    // Only now, so that a client that does not read keeps no model loaded.
    for (const Json& event : std::exchange(events_, {})) send_event(exchange_, event);
  }

 private:
  void compare_downloads() {
    using enum Downloads::Stage;
    auto told = std::exchange(told_downloads_, {});
    for (const Downloads::Status& download : downloads_.statuses()) {
      const Downloads::Status& before = told[download.number];
      const std::string& name = download.name;
      if (download.done != before.done)
        add(name, "download_progress")["data"] = progress_of(download);
      told_downloads_[download.number] = download;
      if (download.stage == before.stage) continue;
      if (download.stage == kFinished) add(name, "download_finished");
      if (download.stage == kStopped) add(name, "download_failed")["data"]["stopped"] = true;
      if (download.stage == kFailed) add(name, "download_failed")["data"]["error"] = download.error;
    }
  }

  void compare_models() {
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
  }

  Json& add(const std::string& model, const char* event) {
    return events_.emplace_back(Json{{"model", model}, {"event", event}});
  }

  Models& models_;
  const Downloads& downloads_;
  Exchange& exchange_;
  std::map<std::string, std::string> told_;  // statuses, by name
  std::map<uint64_t, Downloads::Status> told_downloads_;
  std::vector<Json> events_;
};

void confirm(Exchange& exchange) { exchange.reply(json_reply({{"success", true}})); }

}  // namespace

void confirm_loaded(const Service& /*service*/, Exchange& exchange) { confirm(exchange); }

void unload_model(const Site& site, Exchange& exchange) {
  if (site.models.catalog() == nullptr) {
    throw HttpError(501, "the model of -m stays loaded; serve without -m to unload models");
  }
  const std::string name = read_body(exchange)["model"].text();
  // A whole model may have an unfinished update.
  if (!site.downloads.stop(name) || with_whole_name(site.models.list(), name))
    site.models.unload(*site.models.choose(name));
  confirm(exchange);
}

void list_with_downloads(const Site& site, Exchange& exchange) {
  reload_if_asked(site, exchange.request());
  // First, so that one that finishes meanwhile is not missed.
  std::vector<Downloads::Status> downloads = site.downloads.statuses();
  std::ranges::reverse(downloads);
  Json list = openai::model_list(site.models);
  Json& entries = list["data"];
  for (const Downloads::Status& download : downloads) {
    const auto is_it = [&](const Json& entry) {
      return hub::plain_name(entry["id"].get<std::string>()) == hub::plain_name(download.name);
    };
    if (!download.is_unfinished || std::any_of(entries.begin(), entries.end(), is_it)) continue;
    const bool is_running = download.stage == Downloads::Stage::kRunning;
    const Json status = {{"value", is_running ? "downloading" : "incomplete"},
                         {"progress", progress_of(download)}};
    entries.push_back({{"id", download.name}, {"object", "model"}, {"status", status}});
  }
  exchange.reply(json_reply(list));
}

void start_download(const Site& site, Exchange& exchange) {
  Catalog& catalog = managed_catalog(site, "download");
  const Field body = read_body(exchange);
  const std::string name = hub::without_latest(hub::without_site(body["model"].string()));
  body["model"].expect(hub::try_parse_name(name).has_value(), "a hub name such as org/repo:Q4_K_M");
  for (const Field& kind : body["sidecars"])
    kind.expect(is_in_list(kind.string(), "mmproj mtp"), "mmproj or mtp, which come in any case");
  site.downloads.start(name, catalog, [&] { require_client(exchange); });
  confirm(exchange);
}

void remove_model(const Site& site, Exchange& exchange) {
  Catalog& catalog = managed_catalog(site, "delete");
  const std::string name = query_value(exchange.request(), "model");
  if (name.empty()) throw RequestError("model", "model is required; add ?model=NAME");
  if (!query_value(exchange.request(), "sidecar").empty())
    throw HttpError(501, "a sidecar goes only with its model; to delete both, leave out sidecar");
  if (!site.downloads.discard(name) || with_whole_name(catalog.scan(), name))
    delete_model(name, catalog);
  confirm(exchange);
}

void await_models(const std::atomic<bool>& ready, Exchange& exchange) {
  keep_looking(exchange, [&] { return !ready; });
}

void watch_models(const Site& site, Exchange& exchange) {
  if (exchange.request().method == "HEAD") {
    return exchange.reply({200, std::string(kEventStream), {}, {}});
  }
  ModelWatch watch(site, exchange);
  keep_looking(exchange, [&] {
    watch.report();
    return true;
  });
}

}  // namespace lathe::server::llama_server
