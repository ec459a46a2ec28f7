#include "parts/compressor.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"

namespace lathe {

StreamShape Compressor::stream(CacheType type) const {
  return {divide_up(cached_bytes(type, width), std::min(ratio, kPagePositions)), 0, type};
}

StateShape Compressor::state() const {
  const size_t input = 2 * projected();
  return {((overlaps ? 2 * ratio : ratio) - 1) * input, input};
}

LoadedCompressor::LoadedCompressor(const Compressor& compressor, const Stream& stream,
                                   const State& state, const PartLoader& loader)
    : width_(compressor.width),
      summaries_{stream, compressor.ratio},
      state_(state),
      values_(loader.linear(compressor.values)),
      logits_(loader.linear(compressor.logits)),
      biases_(loader.device, compressor.biases.values(), compressor.projected()),
      norm_(loader.norm(compressor.norm)) {}

void LoadedCompressor::store(Branch& branch, const Rope& rope) const {
  Batch& batch = branch.batch;
  Device& device = branch.device;
  const size_t ratio = summaries_.ratio;
  const Rows inputs = batch.scratch(state_.input_floats);
  const size_t half = inputs.width / 2;
  device.project(branch.input(),
                 {{*values_, inputs.columns(0, half)}, {*logits_, inputs.columns(half, half)}});
  const std::vector<Row> ends =
      batch.subset([ratio](const Row& row) { return (row.position + 1) % ratio == 0; }).rows;
  const Rows pooled = batch.scratch(ends.size(), width_);
  device.sparse().pool(state_, batch.places(), ratio, inputs, biases_.rows, pooled);
  if (ends.empty()) return;

  std::vector<Row> starts = ends;
  for (Row& row : starts) row.position -= ratio - 1;
  const Rows angles = batch.scratch(starts.size(), rope.channels());
  rope.write_angles(device, batch.pass(), starts, angles);
  device.rotate(pooled, trailing_turn(width_, rope, norm_.get()), angles);
  device.sparse().store(summaries_.stored(), batch.places_of(ends), pooled);
}

}  // namespace lathe
