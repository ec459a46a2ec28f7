#pragma once

#include <optional>

#include "device/device.h"

namespace lathe {

// Each channel becomes a weighted sum of its own values at `taps` positions that lie `dilation`
// apart and end with this one. Positions before the first count as zeros.
struct ConvolutionShape {
  size_t channels = 0;
  size_t taps = 0;
  size_t dilation = 1;
  bool applies_silu = false;  // to the sum

  size_t reach() const { return (taps - 1) * dilation; }
  StateShape state() const { return {reach() * channels, channels}; }
};

// The gated delta rule. Each value head has a state S, with a row for each channel of a key. At
// each position its rows decay, S gains key * strength * (value - key . S), and the result is query
// . S. Keys are first scaled to length 1, and queries to 1 / sqrt(key_size).
struct DeltaShape {
  // Which key head value head j uses.
  enum class Sharing {
    kNeighbours,  // j / (value_heads / key_heads)
    kCyclic,      // j % key_heads
  };
  enum class Gate { kSilu, kSigmoid };

  size_t key_heads = 0;
  size_t value_heads = 0;  // a multiple of `key_heads`
  size_t key_size = 0;
  size_t value_size = 0;
  Sharing sharing = Sharing::kNeighbours;
  // A decay is exp(rate * softplus(logit + bias)), with a negative rate for each value head. With a
  // bound, which is negative too, it is exp(bound * sigmoid(-rate * (logit + bias))).
  std::optional<float> decay_bound = {};
  bool decays_by_channel = false;  // each row of S has a logit of its own
  Gate gate = Gate::kSilu;

  size_t key_width() const { return key_heads * key_size; }
  size_t value_width() const { return value_heads * value_size; }
  size_t qkv_width() const { return 2 * key_width() + value_width(); }
  size_t decays() const { return decays_by_channel ? value_heads * key_size : value_heads; }
  // A row of inputs has the queries, keys and values, then a logit for each value head whose
  // sigmoid is its strength, and then the decays' logits.
  size_t input_width() const { return qkv_width() + value_heads + decays(); }
  size_t head_floats() const { return key_size * round_up(value_size, kCacheStrip); }
  StateShape state() const { return {value_heads * head_floats(), input_width()}; }
};

struct DeltaRule {
  DeltaShape shape;
  Rows rates;        // one row, with a value for each value head
  Rows bias;         // one row, with a value for each decay
  const Norm& norm;  // of each head's result
};

// A device's operations that carry a state along each sequence's `StatePath`. They need all rows of
// the pass, and give the same bits however a text is cut into passes.
class Recurrence {
 public:
  virtual ~Recurrence() = default;

  // `weights` has a row for each tap, the earliest first. `out` must not overlap `inputs`.
  // `own_taps`, if any, are added to a row's weights. They have a run of taps, the latest first,
  // for each of some equal runs of channels. They do not go with SiLU.
  virtual void convolve(const ConvolutionShape& shape, Rows weights, const State& state,
                        const Places& places, Rows inputs, Rows out, Rows own_taps = {}) = 0;
  // Replaces each head of `gates` by its activation times the head's normalised result.
  virtual void apply_delta_rule(const DeltaRule& rule, const State& state, const Places& places,
                                Rows inputs, Rows gates) = 0;
};

}  // namespace lathe
