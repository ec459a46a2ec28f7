#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// The models that can be opened without a download.
namespace lathe {

struct LocalModel {
  std::string name;
  std::filesystem::path path;
  std::filesystem::path projector = {}, head = {};  // that lie beside it; either may be empty
  bool is_download = false;

  bool operator==(const LocalModel&) const = default;
};

// The whole models of the download cache, under the names that `lathe list` shows.
std::vector<LocalModel> downloaded_models();
// A folder's GGUF files, and the model folders or folders of GGUF files up to two levels down.
std::vector<LocalModel> models_in_folder(const std::filesystem::path& folder);

// What `Host::open` takes for a path, a hub name, a hub address, or the short name of a download.
// Throws, listing them, if a short name fits several. A name that fits none stays as it is.
std::string full_model_name(std::string_view model);

}  // namespace lathe
