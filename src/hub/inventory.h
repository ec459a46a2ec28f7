#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lathe::hub {

struct CachedModel {
  std::string name;
  size_t bytes = 0;
  std::string commit;  // empty if the model is only partly there
};

std::vector<CachedModel> list_models(const std::filesystem::path& root);

struct Origin {
  std::string repo;
  std::string commit;
};

// Where a file or folder came from, if it lies in a snapshot of a cache.
std::optional<Origin> origin_of(const std::filesystem::path& absolute_path);

// Removes a repository, or one quant of it from every revision. Returns the bytes freed.
size_t remove_model(const std::filesystem::path& root, std::string_view model);

}  // namespace lathe::hub
