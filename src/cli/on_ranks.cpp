#include "cli/on_ranks.h"

#include "cluster/launch.h"
#include "cluster/ranks.h"
#include "host/model_paths.h"
#include "hub/settings.h"

namespace lathe::cli {

void run_on_ranks(const std::string& model, const std::string& quantize, EngineOptions& options,
                  const std::function<void()>& command) {
  const auto find_model = [&] {
    return quantize.empty() ? resolve(model, options.overrides)
                            : resolve_quantized(model, quantize, options);
  };
  cluster::Roles roles{command, find_model};
  if (cluster::launched_ranks() > 1) {
    // Hosts that share a home folder may each have their own file at one path.
    roles.digest_folder = hub::assets_root() / "lathe/digests" / cluster::host_name();
  }
  cluster::run_on_ranks(options, roles);
}

}  // namespace lathe::cli
