#include "tools/evaluate/assets.h"

#include <array>

#include "base/embedded_file.h"
#include "base/error.h"

namespace lathe {

std::string_view evaluation_asset(std::string_view name) {
  static constexpr std::array kAssets{
#include "evaluation_assets.inc"
  };
  for (const EmbeddedFile& asset : kAssets) {
    if (asset.path.substr(1) == name) return asset.bytes;
  }
  fail("{} is not built into lathe", name);
}

}  // namespace lathe
