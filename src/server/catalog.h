#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "host/created_models.h"
#include "server/served_model.h"

namespace lathe::server {

// What the presets file said at one time.
struct WrittenPresets {
  std::vector<Preset> presets;
  Configure configure;
};

struct CatalogOptions {
  std::filesystem::path folder;  // of further models; may be empty
  WrittenPresets written;
  std::function<WrittenPresets()> read_again;
};

// The names that a server without -m answers to: presets, created models, the folder's models and
// downloads. Of two with one name, the earlier kind counts. Any thread may call it.
class Catalog {
 public:
  // Throws if a preset has a wrong flag. Unloads the models whose files change or go.
  Catalog(CatalogOptions options, LoadedModels& loaded);

  // Looks at the disk again, unless it did so within `age`. Includes those that have a `problem`.
  std::vector<ModelPointer> scan(std::chrono::seconds age = {});
  // Reads the presets again. If that throws, the earlier ones stay.
  void reload();
  // The models that a full or short name may mean. Looks at the disk again if that could matter.
  std::vector<ModelPointer> meant_by(std::string_view name);
  // The 404 for a name that means none.
  HttpError unknown(std::string_view name) const;
  // For a message: "this server has a, b".
  std::string offer() const;

  const CreatedModels& created() const { return created_; }
  // As it would be served. Throws if it has a wrong flag, or cannot run.
  ServedModel try_out(const Preset& preset);

 private:
  struct Scan {
    std::vector<ModelPointer> models;
    std::chrono::steady_clock::time_point time;
  };

  struct CheckedPresets : WrittenPresets {
    explicit CheckedPresets(WrittenPresets written);

    std::vector<ModelSettings> settings;  // of each
  };

  Scan last_scan() const;
  std::shared_ptr<const CheckedPresets> written() const;
  // With `scanning_` held.
  std::vector<ModelPointer> scan_now(const std::vector<ModelPointer>& known);
  std::vector<LocalModel> local_models() const;
  ModelSettings settings_of(const ServedModel& model) const;
  void complete(ServedModel& model) const;
  ModelPointer known_or_new(ServedModel model, const std::vector<ModelPointer>& known) const;

  const std::filesystem::path folder_;
  const std::function<WrittenPresets()> read_again_;
  const CreatedModels created_;
  LoadedModels& loaded_;
  std::mutex scanning_;
  mutable std::mutex mutex_;  // apart, so that a slow scan delays no request for a known model
  Scan scan_;
  std::shared_ptr<const CheckedPresets> written_;
};

}  // namespace lathe::server
