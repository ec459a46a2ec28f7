#include "server/served_model.h"

#include <limits>

#include "base/strings.h"

namespace lathe::server {

HttpError ServedModel::failure(std::string_view reason) const {
  std::string text(reason);
  const EngineOptions& options = recipe.options;
  for (const std::filesystem::path& path :
       {recipe.files.path, options.lora, options.projector, options.draft_model,
        options.chat_template_file, std::filesystem::path(preset.model)}) {
    if (path.is_absolute() && path.parent_path().has_filename()) {
      text = replaced(text, path.parent_path().string() + "/", "");
    }
  }
  return {500, fmt::format("{} cannot be loaded: {}", name(), text)};
}

void check_request_defaults(Request defaults, size_t vocabulary) {
  defaults.prompt = {0};
  try {
    validate(defaults, vocabulary, std::numeric_limits<size_t>::max());
  } catch (const RequestError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace lathe::server
