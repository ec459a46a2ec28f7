#pragma once

#include "device/device.h"

namespace lathe {

constexpr size_t kMostStreams = 16;

// How Sinkhorn's iteration brings the rows and columns of a matrix to sum to 1.
struct Balancing {
  size_t rounds = 0;
  float epsilon = 0;  // is added to its entries and to every divisor
};

// Operations on rows that hold n residual streams of equal width, side by side.
class StreamMixing {
 public:
  virtual ~StreamMixing() = default;

  // An RMS norm of each stream, with its own row of `gains`. `out` may be `streams`.
  virtual void normalize(Rows streams, Rows gains, float epsilon, Rows out) = 0;
  // out = the mean over the streams of stream * sigmoid(its part of up * silu(reduced / n)).
  // `reduced` is overwritten. Each of `shares`, which may have no width, becomes 2 sigmoid(it / n).
  virtual void mix_gated(Rows streams, const Linear& up, Rows reduced, Rows shares, Rows out) = 0;
  // `logits` has n + n + n * n values, which are first divided by the root of the streams' mean
  // square plus `norm_epsilon`, multiplied by the first row of `affine`, and added to its second.
  // out = the streams' sum, weighted by the sigmoids of the first n plus the balancing's epsilon.
  // The next n become twice their sigmoids, and the rest the balanced softmax of each of n rows.
  virtual void mix_balanced(Rows streams, float norm_epsilon, Rows affine,
                            const Balancing& balancing, Rows logits, Rows out) = 0;
  // out = the streams' sum, weighted by the softmax of their products with `query`, which is one
  // row, over the root of its width.
  virtual void mix_by_query(Rows streams, Rows query, Rows out) = 0;
  // Stream j gains `output` times its share, the j-th of `weights`. If a matrix C follows the
  // shares, it first becomes the sum over i of C[i][j] * stream i.
  virtual void spread(Rows output, Rows weights, Rows streams) = 0;
  // Each stream of `keys` becomes `values` * sigmoid(sign(d) * sqrt|d|), where d is its product
  // with that of `queries`, over the root of its width.
  virtual void gate_by_agreement(Rows keys, Rows queries, Rows values) = 0;
};

}  // namespace lathe
