#include "models/decoder_ends.h"

#include <algorithm>

namespace lathe {

DecoderEnds::DecoderEnds(Compute& compute, const DecoderSettings& settings,
                         const DecoderWeights& weights, LayerRange layers)
    : Model(settings.dimensions.width),
      first_layer_(layers.begin),
      layer_count_(settings.dimensions.layers),
      final_norm_(weights.final_norm, settings.epsilon) {
  if (!layers.has_ends()) return;
  embedding_.emplace(weights.embedding);
  head_.emplace(compute, weights.head);
}

void DecoderEnds::begin(Compute& compute, Trip& trip) {
  compute.pool.for_each(trip.rows.size(), [&](size_t row, size_t /*thread*/) {
    embed(trip.pass, trip.rows[row], trip.x.span(row));
  });
}

void DecoderEnds::finish(Compute& compute, Trip& trip, Readouts& readouts) {
  leave_blocks(compute.kernels, trip);
  read_out(compute, trip.pass.likeliest(), trip.x, readouts.logits);
}

void DecoderEnds::embed(const Pass& pass, const Row& row, std::span<float> out) const {
  if (row.activation == Row::kNoActivation) return embedding_->look_up(row.token, out);
  std::copy_n(pass.activations.data() + row.activation, out.size(), out.begin());
}

void DecoderEnds::probe_after(const kernels::Kernels& kernels, size_t layers,
                              const Trip& trip) const {
  for (size_t row = 0, next = 0; next < trip.probed.count && row < trip.rows.size(); ++row) {
    if (trip.rows[row].probe == Row::kNoProbe) continue;
    float* out = trip.probed[next++];
    if (trip.rows[row].probe != layers) continue;
    std::copy_n(trip.x[row], trip.x.width, out);
    if (layers == layer_count_) final_norm_.apply(kernels, out, out);
  }
}

void DecoderEnds::leave_blocks(const kernels::Kernels& kernels, Trip& trip) const {
  probe_after(kernels, layer_count_, trip);
  for (Row& row : trip.rows) row.probe = Row::kNoProbe;
  trip.keep_wanted();
}

}  // namespace lathe
