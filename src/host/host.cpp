#include "host/host.h"

#include "host/model_paths.h"

namespace lathe {

std::unique_ptr<ChatEngine> Host::open(std::string_view model, const std::string& quantize,
                                       EngineOptions options) {
  const std::filesystem::path path = resolve_for_chat(model, quantize, options);
  return std::make_unique<ChatEngine>(resources_, path, options);
}

}  // namespace lathe
