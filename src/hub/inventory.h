#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lathe::hub {

struct CachedModel {
  std::string name;
  size_t bytes = 0;
  std::string commit;     // empty if the model is only partly there
  bool is_draft = false;  // see `GgufModel`
};

class CachedRepo;

std::vector<CachedModel> models_of(const std::string& repo, const CachedRepo& cache);
std::vector<CachedModel> list_models(const std::filesystem::path& root);

// Removes a repository, or one quant of it from every revision. Returns the bytes freed.
size_t remove_model(const std::filesystem::path& root, std::string_view model);
// Removes what unfinished downloads of a model left, with its repository's other half-written
// files. Whole models stay.
void remove_unfinished(const std::filesystem::path& root, std::string_view model);

}  // namespace lathe::hub
