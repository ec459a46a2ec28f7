#pragma once

#include <memory>

#include "device/sparse_attention.h"
#include "parts/part.h"

namespace lathe {

// Makes one of the `Summaries` of each run of positions: it pools them as `SparseAttention::pool`
// says, normalises the result, and turns its last channels as the run's first position would.
struct Compressor {
  size_t ratio = 0;
  size_t width = 0;
  bool overlaps = false;

  LinearWeights values = {}, logits = {};
  Weight biases = {};
  NormWeights norm = {};

  size_t projected() const { return overlaps ? 2 * width : width; }
  StreamShape stream(CacheType type) const;
  StateShape state() const;
};

class LoadedCompressor {
 public:
  LoadedCompressor(const Compressor& compressor, const Stream& stream, const State& state,
                   const PartLoader& loader);

  // Stores the summaries of the runs that the batch completes.
  void store(Branch& branch, const Rope& rope) const;
  const Summaries& summaries() const { return summaries_; }

 private:
  size_t width_;
  Summaries summaries_;
  State state_;
  std::unique_ptr<Linear> values_, logits_;
  Constant biases_;
  std::unique_ptr<Norm> norm_;
};

// Turns the last channels of each head, in pairs of neighbours.
inline HeadTurn trailing_turn(size_t head_size, const Rope& rope, const Norm* norm = nullptr) {
  return {head_size, norm, head_size - rope.channels(), /*pairs_neighbours=*/true};
}

}  // namespace lathe
