#include "models/model.h"

#include <numeric>
#include <utility>

namespace lathe {

void Model::forward(Compute& compute, const Pass& pass, std::span<const Place> places,
                    Readouts& readouts) {
  Trip trip = trip_of(pass, places, readouts.hidden);
  begin(compute, trip);
  run(compute, trip);
  finish(compute, trip, readouts);
}

Trip Model::trip_of(const Pass& pass, std::span<const Place> places, Rows probed) {
  Trip trip{pass, places, probed, reserve_rows(residual_, pass.rows.size(), width_)};
  std::vector<uint32_t> all(pass.rows.size());
  std::iota(all.begin(), all.end(), 0);
  trip.select(std::move(all));
  return trip;
}

}  // namespace lathe
