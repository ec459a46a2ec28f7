// The routes that download, create and delete models.
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/digest.h"
#include "base/paths.h"
#include "base/progress.h"
#include "base/strings.h"
#include "host/model_paths.h"
#include "hub/names.h"
#include "hub/short_names.h"
#include "server/body.h"
#include "server/management.h"
#include "server/models.h"
#include "server/ollama/modelfile.h"
#include "server/ollama/reply.h"
#include "server/route.h"

namespace lathe::server::ollama {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};
constexpr size_t kLongestLicence = size_t{1} << 20;

// Older clients say `name`.
Field model_field(const Field& body) {
  Field field = body[body["model"].is_empty() && body["name"] ? "name" : "model"];
  if (field.is_empty()) field.reject("is required");
  return field;
}

void report_status(const Json& line, bool streams, Exchange& exchange) {
  if (!streams) return;
  exchange.open_stream(kLineStream);
  send_line(exchange, line);
}

void report_success(bool streams, Exchange& exchange) {
  const Json line = {{"status", "success"}};
  streams ? report_status(line, true, exchange) : exchange.reply(json_reply(line));
}

std::filesystem::path upload_path(const Catalog& catalog, std::string_view digest) {
  constexpr size_t kPrefix = std::string_view("sha256:").size();
  if (!(digest.starts_with("sha256:") || digest.starts_with("sha256-")) ||
      !hub::is_hex_digest(digest.substr(kPrefix), hub::kSha256Digits)) {
    throw HttpError(400, "a digest is sha256: and 64 hexadecimal digits");
  }
  return catalog.created().upload(digest.substr(kPrefix));
}

std::string uploaded_gguf(const Catalog& catalog, const Field& files) {
  const auto members = files.members();
  if (members.size() != 1 || members.front().first.ends_with(".safetensors")) {
    files.reject(
        "must be one GGUF file; put any other model in --models-dir, and an adapter in a preset");
  }
  const std::filesystem::path path = upload_path(catalog, members.front().second.string());
  if (!is_file(path)) files.reject("names a file that was not uploaded to /api/blobs");
  return path;
}

// With all of its flags, so that it outlasts a preset that it was made from.
CreatedModel derived_from(const ServedModel& base) {
  return {{"", base.recipe.files.name, base.preset.flags}, base.licence};
}

std::string read_licence(const Field& field) {
  if (field.is_string()) return field.string();
  std::string text;
  for (const Field& part : field) text += (text.empty() ? "" : "\n") + part.string();
  return text;
}

void store_as(const Field& name, CreatedModel model, Catalog& catalog) {
  model.preset.name = hub::without_latest(hub::without_site(name.string()));
  try {
    check_model_name(model.preset.name);
  } catch (const Error& error) {
    name.reject(fmt::format("is not valid: {}", error.what()));
  }
  store_model(model, catalog);
}

// `ollama run` pulls whatever name was not found, so this is where its user learns the names.
std::string hub_name_to_pull(const std::string& name, Catalog& catalog) {
  std::string plain = hub::without_latest(hub::without_site(name));
  if (hub::try_parse_name(plain)) return plain;
  const std::vector<ModelPointer> found = catalog.meant_by(name);
  if (found.size() == 1 && found[0]->recipe.files.is_download) return found[0]->recipe.files.name;
  throw HttpError(404, fmt::format("model not found, and only hub names such as hf.co/org/repo can "
                                   "be pulled: \"{:.200}\"; {}",
                                   name, catalog.offer()));
}

}  // namespace

void answer_pull(const Site& site, Exchange& exchange) {
  const Field body = read_body(exchange);
  const bool streams = body["stream"].boolean_or(true);
  std::string name = model_field(body).string();
  if (Catalog* catalog = site.models.catalog()) name = hub_name_to_pull(name, *catalog);
  Catalog& catalog = managed_catalog(site, "download");

  report_status({{"status", "pulling manifest"}}, streams, exchange);
  // Clients show one bar for each digest.
  const std::string digest = sha256_of(name);
  std::chrono::steady_clock::time_point reported_at;
  const ProgressWatch watch([&](const ProgressState& state) {
    require_client(exchange);
    const auto now = std::chrono::steady_clock::now();
    if (state.total == 0 || (state.done < state.total && now - reported_at < kProgressInterval))
      return;
    reported_at = now;
    report_status({{"status", "pulling " + digest.substr(0, 12)},
                   {"digest", "sha256:" + digest},
                   {"total", state.total},
                   {"completed", state.done}},
                  streams, exchange);
  });
  pull(name, {});
  catalog.scan();
  report_success(streams, exchange);
}

void answer_create(const Site& site, Exchange& exchange) {
  Catalog& catalog = managed_catalog(site, "create");
  const Field body = read_body(exchange);
  const bool streams = body["stream"].boolean_or(true);
  const Field name = model_field(body);
  body["modelfile"].refuse("is no longer part of Ollama's API; send from, system and the like");
  body["quantize"].refuse("is not supported; use `lathe convert`, or quantize in a preset");
  for (const char* unknown : {"remote_host", "renderer", "parser"}) {
    body[unknown].refuse("is not supported; leave it out");
  }
  if (body["from"].is_empty() == body["files"].is_empty()) {
    throw RequestError("from", "give either from, with a model's name, or files");
  }
  CreatedModel model = body["files"].is_empty()
                           ? derived_from(*site.models.choose(body["from"].string()))
                           : CreatedModel{{"", uploaded_gguf(catalog, body["files"])}, ""};
  std::vector<PresetFlag> flags = read_directives(body);
  if (!body["adapters"].is_empty()) {
    flags.push_back({"lora", uploaded_gguf(catalog, body["adapters"])});
  }
  inherit(model.preset.flags, flags);
  if (!body["license"].is_empty()) model.licence = read_licence(body["license"]);
  body["license"].expect(model.licence.size() <= kLongestLicence, "at most 1 MiB");
  store_as(name, std::move(model), catalog);
  report_success(streams, exchange);
}

void answer_copy(const Site& site, Exchange& exchange) {
  Catalog& catalog = managed_catalog(site, "create");
  const Field body = read_body(exchange);
  if (body["source"].is_empty()) body["source"].reject("is required");
  CreatedModel model = derived_from(*site.models.choose(body["source"].string()));
  inherit(model.preset.flags, {});
  store_as(body["destination"], std::move(model), catalog);
  exchange.reply({200, "text/plain", "", {}});
}

void answer_delete(const Site& site, Exchange& exchange) {
  Catalog& catalog = managed_catalog(site, "delete");
  const Field body = read_body(exchange);
  delete_model(model_field(body).string(), catalog);
  exchange.reply({200, "text/plain", "", {}});
}

void answer_blob(const Site& site, Exchange& exchange) {
  const std::string& route = exchange.request().path;
  const std::string digest = route.substr(route.rfind('/') + 1);
  const std::filesystem::path path = upload_path(managed_catalog(site, "create"), digest);
  if (exchange.request().method == "HEAD") {
    if (!is_file(path)) throw HttpError(404, "no such file was uploaded");
    return exchange.reply({200, "text/plain", "", {}});
  }
  AtomicFile file(path);
  Digest actual = Digest::sha256();
  exchange.read_body_in_pieces([&](std::string_view piece) {
    actual.update(piece);
    file.write(piece);
  });
  if (!digest.ends_with(actual.hex())) throw HttpError(400, "the upload has another digest");
  file.commit();
  exchange.reply({201, "text/plain", "", {}});
}

}  // namespace lathe::server::ollama
