#include "models/decoder_ends.h"

#include <algorithm>

namespace lathe {

void Trip::keep_wanted(const Pass& pass, std::initializer_list<Rows*> beside) {
  size_t kept = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool is_read = rows[row].readout != Readout::kNone || rows[row].probe != Row::kNoProbe;
    if (!is_read && pass.at_last_loop(rows[row])) continue;
    if (kept != row) {
      rows[kept] = rows[row];
      places[kept] = places[row];
      picks[kept] = std::move(picks[row]);
      std::copy_n(x[row], x.width, x[kept]);
      for (const Rows* other : beside) std::copy_n((*other)[row], other->width, (*other)[kept]);
    }
    ++kept;
  }
  rows.resize(kept);
  places.resize(kept);
  picks.resize(kept);
  x.count = kept;
  for (Rows* other : beside) other->count = kept;
}

DecoderEnds::DecoderEnds(Compute& compute, const DecoderSettings& settings,
                         const DecoderWeights& weights)
    : dimensions_(settings.dimensions),
      embedding_(weights.embedding),
      final_norm_(weights.final_norm, settings.epsilon),
      head_(compute, weights.head) {}

Trip DecoderEnds::begin(std::span<const Row> rows, std::span<const Place> places) {
  return {{rows.begin(), rows.end()},
          {places.begin(), places.end()},
          std::vector<Picks>(rows.size()),
          reserve_rows(residual_, rows.size(), dimensions_.width)};
}

Trip DecoderEnds::begin(Compute& compute, const Pass& pass, std::span<const Place> places) {
  Trip trip = begin(pass.rows, places);
  compute.pool.for_each(trip.rows.size(), [&](size_t row, size_t /*thread*/) {
    embed(pass, trip.rows[row], trip.x.span(row));
  });
  return trip;
}

void DecoderEnds::embed(const Pass& pass, const Row& row, std::span<float> out) const {
  if (row.activation == Row::kNoActivation) return embedding_.look_up(row.token, out);
  std::copy_n(pass.activations.data() + row.activation, out.size(), out.begin());
}

void DecoderEnds::probe(const kernels::Kernels& kernels, size_t blocks, const Trip& trip,
                        Rows probed) const {
  for (size_t row = 0, next = 0; next < probed.count && row < trip.rows.size(); ++row) {
    if (trip.rows[row].probe == Row::kNoProbe) continue;
    float* out = probed[next++];
    if (trip.rows[row].probe != blocks) continue;
    std::copy_n(trip.x[row], trip.x.width, out);
    if (blocks == dimensions_.layers) final_norm_.apply(kernels, out, out);
  }
}

void DecoderEnds::finish(const kernels::Kernels& kernels, const Pass& pass, Trip& trip,
                         Rows probed) const {
  probe(kernels, dimensions_.layers, trip, probed);
  for (Row& row : trip.rows) row.probe = Row::kNoProbe;
  trip.keep_wanted(pass);
}

}  // namespace lathe
