#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/options.h"
#include "models/architecture.h"

// What ranks settle before they load: each makes rank 0 an offer, and gets an assignment.
namespace lathe::cluster {

struct Offer {
  // What every rank must have alike, as names for the user and values.
  std::vector<std::pair<std::string, std::string>> terms;
  std::string isa;
  std::optional<size_t> weights_budget;
};

// Hashes all of the model's and the adapter's files, but for those that `digest_folder` remembers.
Offer make_offer(const Architecture& architecture, const EngineOptions& options,
                 const std::filesystem::path& digest_folder);
std::string write_offer(const Offer& offer);
Offer read_offer(std::string_view text);

// `Plan::pages` follows it.
struct Assignment {
  LayerRange layers;
  size_t context_size;
  size_t batch_size;  // only rank 0 knows what its projector needs
};

}  // namespace lathe::cluster
