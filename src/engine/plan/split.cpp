#include "engine/plan/split.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace lathe {
namespace {

// The sum of these is least when loads are in proportion to capacities. The high power makes the
// fullest rank count for nearly all, and still spreads the rest evenly.
double strain(double load, size_t capacity) {
  constexpr int kPower = 16;
  const auto room = static_cast<double>(std::max<size_t>(capacity, 1));
  return room * std::pow(load / room, kPower);
}

}  // namespace

std::vector<LayerRange> split_layers(std::span<const size_t> sizes,
                                     std::span<const size_t> capacities, size_t last_cut) {
  const size_t layers = sizes.size();
  const size_t ranks = capacities.size();
  if (ranks > layers) {
    fail<UsageError>("the model has {} layers, too few for {} ranks; lower mpirun's -np", layers,
                     ranks);
  }
  if (ranks - 1 > last_cut) {
    fail<UsageError>(
        "layers {} to {} share a KV cache or a loop and must stay on one rank, so the model has {} "
        "parts, too few for {} ranks; lower mpirun's -np",
        last_cut, layers - 1, last_cut + 1, ranks);
  }
  struct Best {
    double strain = std::numeric_limits<double>::infinity();
    size_t last_begin = 0;
  };
  // By a number of ranks, and the number of layers that they hold.
  std::vector<std::vector<Best>> best(ranks + 1, std::vector<Best>(layers + 1));
  best[0][0].strain = 0;
  for (size_t rank = 0; rank < ranks; ++rank) {
    for (size_t begin = rank; begin < layers && begin <= last_cut; ++begin) {
      double load = 0;
      for (size_t end = begin + 1; end <= layers; ++end) {
        load += static_cast<double>(sizes[end - 1]);
        const double total = best[rank][begin].strain + strain(load, capacities[rank]);
        if (total < best[rank + 1][end].strain) best[rank + 1][end] = {total, begin};
      }
    }
  }
  std::vector<LayerRange> ranges(ranks);
  for (size_t rank = ranks, end = layers; rank > 0; --rank) {
    ranges[rank - 1] = {best[rank][end].last_begin, end};
    end = ranges[rank - 1].begin;
  }
  return ranges;
}

}  // namespace lathe
