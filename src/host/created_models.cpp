#include "host/created_models.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json_members.h"
#include "base/log.h"
#include "base/strings.h"

namespace lathe {
namespace {

constexpr std::string_view kCreatedFormat = "lathe-created-model";
constexpr int kCreatedVersion = 1;

CreatedModel read_created(const std::filesystem::path& path) {
  const Json stored = read_json_file(path);
  if (text_in(stored, "format") != kCreatedFormat ||
      member_of(stored, "version") != kCreatedVersion) {
    fail("it is not a {} of version {}", kCreatedFormat, kCreatedVersion);
  }
  CreatedModel model{{text_in(stored, "name"), text_in(stored, "model"), {}, path.string()},
                     text_in(stored, "licence")};
  check_model_name(model.preset.name);
  for (const Json& flag : member_of(stored, "flags")) {
    model.preset.flags.push_back({flag.at(0).get<std::string>(), flag.at(1).get<std::string>()});
  }
  return model;
}

void make_store_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail("cannot create the folder for models: {}; set HF_HOME to one that the server can write to",
         error.message());
  }
}

}  // namespace

std::vector<CreatedModel> CreatedModels::list() const {
  std::vector<CreatedModel> models;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, absent)) {
    if (entry.path().extension() != ".json") continue;
    try {
      models.push_back(read_created(entry.path()));
    } catch (const std::exception& error) {
      log::warning("{} is left out: {}", entry.path().string(), error.what());
    }
  }
  return models;
}

void CreatedModels::store(const CreatedModel& model) const {
  const std::vector<std::string> uploads = uploads_in_use();
  Json flags = Json::array();
  for (const PresetFlag& flag : model.preset.flags) {
    flags.push_back(Json::array({flag.key, flag.value}));
  }
  const Json stored = {{"format", kCreatedFormat},
                       {"version", kCreatedVersion},
                       {"name", model.preset.name},
                       {"model", model.preset.model},
                       {"flags", flags},
                       {"licence", model.licence}};
  make_store_folder(folder_);
  AtomicFile file(file_of(model.preset.name), 0600);  // a system prompt may be private
  file.write(dump_json(stored, 1) + "\n");
  file.commit();
  remove_unused(uploads);
}

void CreatedModels::remove(const std::string& name) const {
  const std::vector<std::string> uploads = uploads_in_use();
  std::filesystem::remove(file_of(name));
  remove_unused(uploads);
}

std::filesystem::path CreatedModels::upload(std::string_view sha256) const {
  make_store_folder(folder_ / "uploads");
  return folder_ / "uploads" / fmt::format("sha256-{}", sha256);
}

// A digest, so that no name can lead out of the folder.
std::filesystem::path CreatedModels::file_of(const std::string& name) const {
  return folder_ / (sha256_of(ascii::lower_case(name)) + ".json");
}

// Only the folder's own entries count, whatever else a flag's text may spell.
std::vector<std::string> CreatedModels::uploads_in_use() const {
  std::vector<std::string> mentioned;
  for (const CreatedModel& model : list()) {
    mentioned.push_back(model.preset.model);
    for (const PresetFlag& flag : model.preset.flags) mentioned.push_back(flag.value);
  }
  std::vector<std::string> uploads;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ / "uploads", absent)) {
    if (is_among(entry.path().string(), mentioned)) uploads.push_back(entry.path());
  }
  return uploads;
}

void CreatedModels::remove_unused(const std::vector<std::string>& uploads) const {
  const std::vector<std::string> used = uploads_in_use();
  for (const std::string& upload : uploads) {
    if (!is_among(upload, used)) std::filesystem::remove(upload);
  }
}

}  // namespace lathe
