#include "server/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "formats/hub_paths.h"
#include "host/model_paths.h"
#include "hub/settings.h"
#include "hub/short_names.h"

namespace lathe::server {
namespace {

// A short name may come to mean a model that was added since the last scan.
constexpr std::chrono::seconds kTrustInShortNames{1};
constexpr size_t kLongestAskedName = 2048;
constexpr size_t kMostOfferedNames = 100;

std::string stamp_of_file(const std::filesystem::path& path) {
  std::error_code absent;
  return fmt::format("{} {} {}\n", path.string(), std::filesystem::file_size(path, absent),
                     std::filesystem::last_write_time(path, absent).time_since_epoch().count());
}

std::string stamp_of(const ModelRecipe& recipe) {
  std::set<std::string> stamps;
  // The text of --chat-template is in the key already, and its file has no lasting name.
  const std::filesystem::path& template_file = recipe.options.chat_template_file;
  for (const std::filesystem::path& path :
       {recipe.files.path, recipe.files.projector, recipe.options.lora, recipe.options.projector,
        template_file.parent_path() == "/dev/fd" ? std::filesystem::path() : template_file}) {
    if (is_file(path)) stamps.insert(stamp_of_file(path));
    std::error_code error;
    for (std::filesystem::directory_iterator at(path, error), end; at != end; at.increment(error)) {
      if (is_file(at->path())) stamps.insert(stamp_of_file(at->path()));
    }
  }
  return fmt::to_string(fmt::join(stamps, ""));
}

bool is_up_to_date(const ServedModel& model) { return stamp_of(model.recipe) == model.stamp; }

int64_t time_of_change(const std::filesystem::path& path) {
  const auto time = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path));
  return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
}

// Has no path if there is none. A client's preset keeps to the very model that it was made from.
LocalModel files_of(const ServedModel& model, const std::vector<LocalModel>& local) {
  const std::string& wanted = model.preset.model;
  if (std::filesystem::path(wanted).is_absolute()) return {wanted, wanted};
  const std::vector<std::string> names =
      hub::names_meant(transformed(local, &LocalModel::name), wanted);
  const bool is_written = model.source == ServedModel::Source::kPresetsFile;
  if (names.size() == 1 && (is_written || names.front() == wanted)) {
    return *std::ranges::find(local, names.front(), &LocalModel::name);
  }
  if (is_written && path_exists(wanted)) return {plain_path(wanted), plain_path(wanted)};
  return {};
}

std::vector<ModelPointer> models_named(const std::vector<ModelPointer>& models,
                                       std::string_view name) {
  std::vector<std::string> names = transformed(models, &ServedModel::name);
  for (const ModelPointer& model : models) {
    const std::vector<std::string>& further = model->service.further_names;
    names.insert(names.end(), further.begin(), further.end());
  }
  names = hub::names_meant(names, name);
  std::vector<ModelPointer> found = models;
  const auto keep_if_any = [&](const auto& holds) {
    if (std::ranges::any_of(found, holds)) std::erase_if(found, std::not_fn(holds));
  };
  std::erase_if(found, [&](const ModelPointer& model) {
    const std::vector<std::string>& further = model->service.further_names;
    return !is_among(model->name(), names) &&
           std::ranges::find_first_of(further, names) == further.end();
  });
  keep_if_any([&](const ModelPointer& model) { return model->name() == name; });
  keep_if_any([](const ModelPointer& model) { return model->problem.empty(); });
  return found;
}

ServedModel sketch_of(ServedModel::Source source, const Preset& preset) {
  ServedModel model;
  model.source = source;
  model.preset = preset;
  model.service.model_name = preset.name;
  return model;
}

}  // namespace

Catalog::CheckedPresets::CheckedPresets(WrittenPresets written)
    : WrittenPresets(std::move(written)), settings(transformed(presets, configure)) {}

Catalog::Catalog(CatalogOptions options, LoadedModels& loaded)
    : folder_(std::move(options.folder)),
      read_again_(std::move(options.read_again)),
      created_(hub::assets_root() / "lathe" / "created-v1"),
      loaded_(loaded),
      written_(std::make_shared<const CheckedPresets>(std::move(options.written))) {}

std::vector<LocalModel> Catalog::local_models() const {
  std::vector<LocalModel> models;
  if (!folder_.empty()) models = models_in_folder(plain_path(folder_));
  for (LocalModel& model : downloaded_models()) models.push_back(std::move(model));
  return models;
}

ModelSettings Catalog::settings_of(const ServedModel& model) const {
  const auto file = written();
  const auto found = std::ranges::find(file->presets, model.preset);
  if (found == file->presets.end()) return file->configure(model.preset);
  return file->settings[found - file->presets.begin()];
}

void Catalog::complete(ServedModel& model) const {
  ModelSettings settings = settings_of(model);
  settings.recipe.files = model.recipe.files;
  settings.recipe.name = settings.service.model_name = model.preset.name;
  model.service = std::move(settings.service);
  model.recipe = std::move(settings.recipe);
  model.stamp = stamp_of(model.recipe);
  model.recipe.key += model.stamp;

  const LocalModel& files = model.recipe.files;
  if (files.path.empty()) {
    fail("{} is neither a path nor the name of exactly one local model; `lathe pull` downloads one",
         model.preset.model);
  }
  model.service.model_file = files.is_download ? files.name : files.path.filename().string();
  EngineOptions options = model.recipe.options;
  adopt_companions(files, options);
  model.outline = outline_of(files.path, options, loaded_.memory());
  model.modified_at =
      time_of_change(model.source == ServedModel::Source::kClient && is_file(model.preset.origin)
                         ? std::filesystem::path(model.preset.origin)
                         : files.path);
  settings.adopt_sampling(model.outline.sampling, model.service.defaults.sampling);
  check_request_defaults(model.service.defaults, model.outline.facts.vocabulary);
}

ModelPointer Catalog::known_or_new(ServedModel model,
                                   const std::vector<ModelPointer>& known) const {
  for (const ModelPointer& old : known) {
    if (old->preset == model.preset && old->licence == model.licence &&
        old->recipe.files == model.recipe.files && is_up_to_date(*old)) {
      return old;
    }
  }
  try {
    complete(model);
  } catch (const std::exception& error) {
    model.problem = error.what();
    model.stamp = stamp_of(model.recipe);
    // Other programs keep their models in the download cache too.
    log::write(model.recipe.files.is_download && model.source == ServedModel::Source::kFiles
                   ? log::Level::kInfo
                   : log::Level::kWarning,
               fmt::format("{} is not listed: {}", model.name(), model.problem));
  }
  return std::make_shared<const ServedModel>(std::move(model));
}

std::vector<ModelPointer> Catalog::scan(std::chrono::seconds age) {
  const std::lock_guard scanning(scanning_);
  const Scan last = last_scan();
  return std::chrono::steady_clock::now() - last.time < age ? last.models : scan_now(last.models);
}

// No model counts as known, since [*] may have changed. One whose engine would not stays loaded.
void Catalog::reload() {
  const std::lock_guard scanning(scanning_);
  auto file = std::make_shared<const CheckedPresets>(read_again_());
  {
    const std::lock_guard lock(mutex_);
    written_ = std::move(file);
  }
  scan_now({});
}

std::vector<ModelPointer> Catalog::scan_now(const std::vector<ModelPointer>& known) {
  const std::vector<LocalModel> local = local_models();
  std::vector<ModelPointer> models;
  std::set<std::string> names, keys;
  const auto add = [&](ServedModel model, const LocalModel* files) {
    if (!names.insert(hub::plain_name(model.name())).second) return;
    model.recipe.files = files != nullptr ? *files : files_of(model, local);
    keys.insert(models.emplace_back(known_or_new(std::move(model), known))->recipe.key);
  };
  const auto file = written();
  for (const Preset& preset : file->presets) {
    add(sketch_of(ServedModel::Source::kPresetsFile, preset), nullptr);
  }
  for (const CreatedModel& created : created_.list()) {
    ServedModel model = sketch_of(ServedModel::Source::kClient, created.preset);
    model.licence = created.licence;
    add(std::move(model), nullptr);
  }
  for (const LocalModel& files : local) {
    add(sketch_of(ServedModel::Source::kFiles, {files.name, files.name}), &files);
  }
  std::ranges::sort(models, {}, [](auto& model) { return hub::plain_name(model->name()); });
  loaded_.unload_all_but(keys);
  const std::lock_guard lock(mutex_);
  scan_ = {models, std::chrono::steady_clock::now()};
  return models;
}

Catalog::Scan Catalog::last_scan() const {
  const std::lock_guard lock(mutex_);
  return scan_;
}

std::shared_ptr<const Catalog::CheckedPresets> Catalog::written() const {
  const std::lock_guard lock(mutex_);
  return written_;
}

std::vector<ModelPointer> Catalog::meant_by(std::string_view name) {
  if (name.size() > kLongestAskedName) return {};
  const Scan last = last_scan();
  std::vector<ModelPointer> found = models_named(last.models, name);
  if (found.size() != 1 || !found[0]->problem.empty() || !is_up_to_date(*found[0])) {
    return models_named(scan(), name);
  }
  const bool is_recent = std::chrono::steady_clock::now() - last.time < kTrustInShortNames;
  if (is_recent || hub::plain_name(found[0]->name()) == hub::plain_name(name)) return found;
  return models_named(scan(), name);
}

std::string Catalog::offer() const {
  std::vector<std::string> names;
  for (const ModelPointer& model : last_scan().models) {
    if (model->problem.empty()) names.push_back(model->name());
  }
  if (names.empty()) return "this server has no models yet, and `lathe pull org/repo` gets one";
  if (names.size() > kMostOfferedNames) {
    names[kMostOfferedNames] = fmt::format("and {} more", names.size() - kMostOfferedNames);
    names.resize(kMostOfferedNames + 1);
  }
  return fmt::format("this server has {}", fmt::join(names, ", "));
}

HttpError Catalog::unknown(std::string_view name) const {
  return {404, fmt::format("model not found: \"{:.200}\"; {}", name, offer())};
}

ServedModel Catalog::try_out(const Preset& preset) {
  ServedModel model = sketch_of(ServedModel::Source::kClient, preset);
  model.recipe.files = files_of(model, local_models());
  try {
    complete(model);
  } catch (const Error& error) {
    throw HttpError(400, model.failure(error.what()).what());
  }
  return model;
}

}  // namespace lathe::server
