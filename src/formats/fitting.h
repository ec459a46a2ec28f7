#pragma once

#include <array>
#include <cstddef>
#include <limits>

// The search behind the encoders. A group of weights is stored as `scale * level + offset` with
// whole levels, and the search looks for the line that leaves the least weighted squared error.
// Each lane of a vector works on a group of its own, so nothing is ever summed across lanes.
namespace lathe::fitting {

constexpr size_t kLanes = 4;  // what SSE2 and NEON both hold
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr float kTiny = 1e-15F;  // far below the smallest half-precision scale

// These serve both a float and `Lanes`.
template <class T>
T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
T inverse_or_zero(T value) {
  const auto usable = greater(value, -value) > kTiny;
  return usable ? 1.0F / (usable ? value : T{} + 1.0F) : T{};
}

template <class T>
T nearest_whole(T value, T lowest, T highest) {
  constexpr float kNoFractionBits = 0x1.8p23F;
  return (lesser(greater(value, lowest), highest) + kNoFractionBits) - kNoFractionBits;
}

inline Lanes all(float value) { return Lanes{} + value; }

// `count` evenly spaced values.
struct Sweep {
  float first;
  float last;
  int count;

  float operator[](int i) const {
    return count == 1 ? first : first + (last - first) * i / (count - 1);
  }
};

// What a type can store. Levels that start at 0 come with an offset, which is never positive.
struct Grid {
  size_t group_size;
  int lowest;
  int highest;

  constexpr bool has_offset() const { return lowest == 0; }
};

struct Fit {
  Lanes scale{};
  Lanes offset{};
  Lanes error = all(std::numeric_limits<float>::max());

  void keep_better(const Fit& other) {
    const auto better = other.error < error;
    scale = better ? other.scale : scale;
    offset = better ? other.offset : offset;
    error = better ? other.error : error;
  }
};

template <Grid Shape>
class Groups {
 public:
  using Pointers = std::array<const float*, kLanes>;

  Groups() = default;
  Groups(const Pointers& weights, const Pointers& importance) {
    for (size_t i = 0; i < Shape.group_size; ++i) {
      values_[i] = gather(weights, i);
      costs_[i] = gather(importance, i);
      least_ = lesser(least_, values_[i]);
      most_ = greater(most_, values_[i]);
      total_cost_ += costs_[i];
    }
  }

  // Tries lines that put the outermost weights `overhangs` levels past the ends of the grid.
  Fit search(const Sweep& overhangs) const {
    Fit best;
    for (int i = 0; i < overhangs.count; ++i) {
      if constexpr (Shape.has_offset()) {
        for (int j = 0; j < overhangs.count; ++j) {
          const Lanes scale = (most_ - least_) / (Shape.highest + overhangs[i] + overhangs[j]);
          best.keep_better(improve(scale, least_ + scale * overhangs[i]));
        }
      } else {
        // The negative side has a level more, so the largest weight goes there, whatever its sign.
        const Lanes largest = most_ > -least_ ? most_ : least_;
        best.keep_better(improve(largest / (Shape.lowest - overhangs[i]), Lanes{}));
      }
    }
    // The best line may round some weights otherwise than the one that it was fitted from.
    if (Shape.has_offset()) best.keep_better(improve(best.scale, best.offset));
    return best;
  }

  // The error of exactly this line.
  Fit measure(Lanes scale, Lanes offset) const {
    const Lanes inverse = inverse_or_zero(scale);
    Lanes error{};
    for (size_t i = 0; i < Shape.group_size; ++i) {
      const Lanes value = Shape.has_offset() ? values_[i] - offset : values_[i];
      const Lanes miss = value - scale * level_of(value * inverse);
      error += costs_[i] * miss * miss;
    }
    return {scale, offset, error};
  }

 private:
  static Lanes gather(const Pointers& groups, size_t i) {
    return Lanes{groups[0][i], groups[1][i], groups[2][i], groups[3][i]};
  }

  static Lanes level_of(Lanes position) {
    return nearest_whole(position, all(Shape.lowest), all(Shape.highest));
  }

  // Rounds to this line, and returns the least-squares line through those levels. It solves for
  // the correction, since sums of the weights themselves would cancel to noise in a float.
  Fit improve(Lanes scale, Lanes offset) const {
    const Lanes inverse = inverse_or_zero(scale);
    Lanes level_level{}, level_miss{}, miss_miss{}, levels{}, misses{};
    for (size_t i = 0; i < Shape.group_size; ++i) {
      const Lanes value = Shape.has_offset() ? values_[i] - offset : values_[i];
      const Lanes level = level_of(value * inverse);
      const Lanes miss = value - scale * level;
      const Lanes costly_level = costs_[i] * level;
      const Lanes costly_miss = costs_[i] * miss;
      level_level += costly_level * level;
      level_miss += costly_level * miss;
      miss_miss += costly_miss * miss;
      levels += costly_level;
      misses += costly_miss;
    }
    Lanes shift{};
    if constexpr (Shape.has_offset()) {
      const Lanes determinant = level_level * total_cost_ - levels * levels;
      shift = (level_level * misses - levels * level_miss) * inverse_or_zero(determinant);
      // With nearly all the cost on one level, scale and offset cannot be told apart.
      shift = determinant > 1e-4F * level_level * total_cost_ ? lesser(shift, -offset) : Lanes{};
      miss_miss += shift * (shift * total_cost_ - 2.0F * misses);
      level_miss -= shift * levels;
    }
    const Lanes stretch = level_miss * inverse_or_zero(level_level);
    return {scale + stretch, offset + shift, miss_miss - stretch * level_miss};
  }

  std::array<Lanes, Shape.group_size> values_;
  std::array<Lanes, Shape.group_size> costs_;
  Lanes least_{};
  Lanes most_{};
  Lanes total_cost_{};
};

}  // namespace lathe::fitting
