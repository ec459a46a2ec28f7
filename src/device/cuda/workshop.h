#pragma once

#include "device/cpu/compute.h"
#include "device/cuda/card.h"

namespace lathe::cuda {

// What a card computes with. Its working memory holds nothing from one operation to the next, apart
// from the routes, which last until their experts have been added.
struct Workshop {
  // The host fills one while the other crosses the bus.
  struct Shuttle {
    Memory pinned;
    size_t bytes = 0;
    Area on_card;
  };

  Workshop(Driver& driver, const CardInfo& info, Compute& on_host, size_t piece)
      : card(driver, info), host(on_host), piece_bytes(piece) {}

  Card card;
  Compute& host;  // for loading, embeddings and experts in RAM
  size_t piece_bytes;
  float adapter_scale = 1;

  std::array<Shuttle, 2> shuttles;
  size_t trips = 0;
  Area inputs, row_scales, normalised, rotated;
  std::array<Area, kMostTargets> addends;
  Area routes, sorted_visits, streamed_weights;
  std::array<Area, 3> partial_results;
};

}  // namespace lathe::cuda
