#include "hub/resolve.h"

#include "base/error.h"

namespace lathe::hub {

std::filesystem::path resolve_model(std::string_view model) {
  if (!std::filesystem::exists(model)) fail("{}: no such file or folder", model);
  return model;
}

}  // namespace lathe::hub
