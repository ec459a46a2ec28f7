#include "host/model_paths.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "convert/source.h"
#include "formats/hub_paths.h"
#include "hub/names.h"
#include "hub/resolve.h"
#include "hub/settings.h"
#include "models/declare/ternary.h"
#include "models/registry.h"
#include "text/tokenizer.h"
#include "vision/encoder.h"

namespace lathe {
namespace {

convert::Cache quantized_cache() { return convert::Cache(hub::assets_root() / "lathe"); }

std::filesystem::path quantized(std::string_view model, const std::filesystem::path& path,
                                const std::string& type, EngineOptions& engine) {
  const Checkpoint checkpoint(path, engine.overrides);
  if (type.empty()) {
    if (!convert::is_quantized(checkpoint) && !holds_master_weights(checkpoint)) {
      describe(checkpoint);  // no advice for a model that is about to be refused
      log::info("these are float weights; --quantize {} makes them smaller and faster",
                read_stored_pooling(checkpoint) ? "q8_0" : "q4_k_m");
    }
    return path;
  }
  convert::Options options;
  options.mix = convert::mix_named(type);
  if (checkpoint.metadata().integer("general.file_type") == static_cast<int64_t>(options.mix.id))
    return path;
  options.provenance = provenance_of(model, checkpoint.path());
  options.threads = engine.threads;
  const std::string source =
      path_exists(model) ? plain_path(checkpoint.path()).string() : options.provenance.name;
  const KeyOverrides stored = engine.overrides.for_model();
  engine.overrides = engine.overrides.for_adapter();
  return quantized_cache().get(source, path, stored, options);
}

// Nobody asked for it, so one that lathe cannot run leaves the model as useful as it was.
std::filesystem::path usable_companion(const std::filesystem::path& projector) {
  try {
    if (!projector.empty()) vision::describe_encoder(Checkpoint(projector));
    return projector;
  } catch (const Error& error) {
    log::warning("this model will take no images: {}", error.what());
    return {};
  }
}

// The model's name is as the command was given it.
std::filesystem::path with_companions(const LocalModel& model, const std::string& type,
                                      EngineOptions& options) {
  adopt_companions(model, options);
  // A converted copy is the text half alone.
  if (options.projector.empty() && !options.text_only && !type.empty() &&
      vision::brings_encoder(Checkpoint(model.path, options.overrides))) {
    options.projector = model.path;
  }
  return quantized(model.name, model.path, type, options);
}

void check_header(const Checkpoint& header, const std::filesystem::path& projector) {
  check_settings(header);
  const std::optional<size_t> width = Settings(header).count(kWidthKey);
  if (projector.empty() || !width) return;
  const Checkpoint source = Checkpoint::vision_half(projector);
  vision::require_pairing(vision::describe_encoder(source), header, *width);
}

hub::EarlyChecks early_checks(const KeyOverrides& overrides,
                              const std::filesystem::path& projector = {}) {
  const auto check_config = [&overrides, projector](const Json& config, std::string_view repo) {
    check_header(Checkpoint::of_config(repo, config, overrides), projector);
  };
  const auto check_keys = [&overrides, projector](Metadata keys) {
    const Checkpoint header = Checkpoint::of_keys(std::move(keys), overrides);
    check_header(header, projector);
    const Tokenizer tokenizer(header);
  };
  return {check_config, check_keys};
}

}  // namespace

std::filesystem::path resolve(std::string_view model, const KeyOverrides& overrides) {
  return hub::resolve_model(model, early_checks(overrides));
}

std::filesystem::path pull(std::string_view model, const KeyOverrides& overrides) {
  return hub::pull(model, early_checks(overrides));
}

Checkpoint open_model(std::string_view model, const KeyOverrides& overrides) {
  return Checkpoint(resolve(model, overrides), overrides);
}

std::filesystem::path resolve_quantized(std::string_view model, const std::string& type,
                                        EngineOptions& options) {
  const std::filesystem::path path = resolve(model, options.overrides);
  options.companion_head = hub::companions_of(model, path).head;
  return quantized(model, path, type, options);
}

std::filesystem::path resolve_projector(std::string_view projector) {
  return hub::resolve_projector(projector, {vision::check_encoder_config, nullptr});
}

std::filesystem::path resolve_for_chat(std::string_view model, const std::string& type,
                                       EngineOptions& options) {
  if (!options.draft_model.empty()) options.draft_model = resolve(options.draft_model.string());
  if (options.text_only) return resolve_quantized(model, type, options);
  std::filesystem::path& projector = options.projector;
  if (!projector.empty()) projector = resolve_projector(projector.string());
  const std::filesystem::path path =
      hub::resolve_model(model, early_checks(options.overrides, projector));
  const hub::Companions companions = hub::companions_of(model, path);
  return with_companions({std::string(model), path, companions.projector, companions.head}, type,
                         options);
}

std::filesystem::path resolve_local(const LocalModel& model, const std::string& type,
                                    EngineOptions& options) {
  if (!options.draft_model.empty()) options.draft_model = resolve(options.draft_model.string());
  if (!options.projector.empty()) options.projector = resolve_projector(options.projector.string());
  LocalModel named = model;
  if (!model.is_download) named.name = model.path;
  return with_companions(named, type, options);
}

void adopt_companions(const LocalModel& model, EngineOptions& options) {
  options.companion_head = model.head;
  if (options.projector.empty() && !options.text_only) {
    options.projector = usable_companion(model.projector);
  }
}

convert::Provenance provenance_of(std::string_view model, const std::filesystem::path& path) {
  const std::optional<SnapshotPlace> origin = snapshot_of(path);
  if (!origin) return {plain_path(path).filename(), ""};
  const std::string quant =
      path_exists(model) ? "" : ascii::upper_case(hub::parse_name(model).quant);
  return {hub::ModelName{origin->repo, quant}.text(), origin->commit};
}

std::vector<hub::CachedModel> cached_models() {
  std::vector<hub::CachedModel> models = hub::list_models(hub::cache_root());
  for (hub::CachedModel& model : models) {
    model.commit = model.commit.empty() ? "partial" : model.commit.substr(0, 7);
  }
  for (const convert::Cache::Entry& copy : quantized_cache().entries()) {
    models.push_back({copy.name(), copy.bytes, copy.is_partial ? "partial" : "converted"});
  }
  return models;
}

bool is_downloaded(const std::string& model) {
  const auto models = hub::list_models(hub::cache_root());
  const std::string prefix = ascii::upper_case(model) + ":";
  return std::ranges::any_of(models, [&](const hub::CachedModel& cached) {
    return (ascii::upper_case(cached.name) + ":").starts_with(prefix);
  });
}

size_t remove_copies(const std::vector<convert::Cache::Entry>& copies) {
  size_t freed = 0;
  for (const convert::Cache::Entry& copy : copies) {
    convert::Cache::remove(copy);
    freed += copy.bytes;
  }
  return freed;
}

size_t remove_download(const std::string& model) {
  const std::vector<convert::Cache::Entry> copies = copies_of_download(model);
  if (copies.empty() && contains(model, '+')) {
    fail("{} is not in the cache; `lathe list` shows what is", model);
  }
  const size_t freed =
      copies.empty() || is_downloaded(model) ? hub::remove_model(hub::cache_root(), model) : 0;
  return freed + remove_copies(copies);
}

std::vector<convert::Cache::Entry> copies_of_path(const std::string& name) {
  if (name.empty()) return {};
  const std::string path = plain_path(name);
  std::vector<convert::Cache::Entry> copies = quantized_cache().entries();
  std::erase_if(copies, [&](const convert::Cache::Entry& copy) {
    return path != copy.source && path != copy.name();
  });
  return copies;
}

std::vector<convert::Cache::Entry> copies_of_download(const std::string& name) {
  const std::string hub_name = ascii::upper_case(name);
  std::vector<convert::Cache::Entry> copies = quantized_cache().entries();
  std::erase_if(copies, [&](const convert::Cache::Entry& copy) {
    const std::string source = ascii::upper_case(copy.source);
    return source.starts_with('/') ||
           (hub_name != source && hub_name != ascii::upper_case(copy.name()) &&
            !source.starts_with(hub_name + ":"));
  });
  return copies;
}

}  // namespace lathe
