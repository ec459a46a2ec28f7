#include "device/cpu/stream_mixing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "device/cpu/linear.h"
#include "device/cpu/on_host.h"

namespace lathe {
namespace {

// Divides each of a square's `size` lines by its sum plus `epsilon`.
void divide_lines(float* square, size_t size, bool by_column, float epsilon) {
  const size_t along = by_column ? size : 1;
  for (size_t line = 0; line < size; ++line) {
    float* first = square + line * (by_column ? 1 : size);
    float sum = 0;
    for (size_t i = 0; i < size; ++i) sum += first[i * along];
    for (size_t i = 0; i < size; ++i) first[i * along] /= sum + epsilon;
  }
}

void balance(float* square, size_t size, const Balancing& balancing) {
  for (float* row = square; row < square + size * size; row += size) {
    const float peak = *std::max_element(row, row + size);
    for (float& logit : std::span(row, size)) logit = std::exp(logit - peak);
  }
  divide_lines(square, size, /*by_column=*/false, 0);
  for (float& entry : std::span(square, size * size)) entry += balancing.epsilon;
  for (size_t round = 0; round < balancing.rounds; ++round) {
    if (round > 0) divide_lines(square, size, /*by_column=*/false, balancing.epsilon);
    divide_lines(square, size, /*by_column=*/true, balancing.epsilon);
  }
}

// Adds each stream's channels from `first` to `end` to `out`, gated by `up` and over their number.
// The gates never leave the cache.
void add_gated_channels(const kernels::Kernels& kernels, const CpuLinear& up,
                        const CpuLinear::Input& input, HostRows streams, size_t first, size_t end,
                        float* gates, HostRows out) {
  const float share = static_cast<float>(out.width) / static_cast<float>(streams.width);
  for (size_t start = 0; start < streams.width; start += out.width) {
    const auto add_tile = [&](const Tile& tile) {
      up.multiply(kernels, input, tile, gates);
      const size_t from = std::max(start + first, tile.first_output);
      const size_t count = std::min(start + end, tile.first_output + tile.outputs) - from;
      for (size_t token = 0; token < tile.tokens; ++token) {
        const size_t row = tile.first_token + token;
        float* gated = gates + token * kernels::kTileRows + (from - tile.first_output);
        kernels.sigmoid_multiply(gated, streams[row] + from, count, gated);
        if (start == 0) {
          kernels.scale(gated, share, count, out[row] + from);
        } else {
          kernels.add_scaled(gated, share, count, out[row] + (from - start));
        }
      }
    };
    up.matrix().for_tiles((start + first) / kernels.strip_rows,
                          divide_up(start + end, kernels.strip_rows), out.count, add_tile);
  }
}

}  // namespace

void CpuStreamMixing::normalize(Rows streams, Rows gains, float epsilon, Rows out) {
  const Profile::Step step(compute_.profile, "mixing streams");
  compute_.pool.for_each(streams.count, [&](size_t row, size_t /*thread*/) {
    for (size_t stream = 0; stream < gains.count; ++stream) {
      const size_t start = stream * gains.width;
      kernels_.rms_norm(on_host(streams)[row] + start, on_host(gains)[stream], gains.width, epsilon,
                        on_host(out)[row] + start);
    }
  });
}

void CpuStreamMixing::mix_gated(Rows streams, const Linear& up, Rows reduced, Rows shares,
                                Rows out) {
  if (streams.count == 0) return;
  const auto& linear = static_cast<const CpuLinear&>(up);
  const float share = static_cast<float>(out.width) / static_cast<float>(streams.width);
  const Profile::Step step(compute_.profile, "streams' gates", linear.matrix().work(out.count));
  compute_.pool.for_each(streams.count, [&](size_t row, size_t /*thread*/) {
    float* values = on_host(reduced)[row];
    kernels_.scale(values, share, reduced.width, values);
    kernels_.sigmoid_multiply(values, values, reduced.width, values);
    for (float& logit : on_host(shares).span(row)) logit = 2 * sigmoid(logit * share);
  });
  const CpuLinear::Input input =
      prepare_input(compute_, {on_host(reduced), nullptr, adapter_scale_}, linear);
  const size_t step_rows = kernels_.strip_rows;
  // A thread takes some channels through every stream, so no two add to the same value.
  compute_.pool.for_ranges(
      divide_up(out.width, step_rows), [&](size_t begin, size_t end, size_t thread) {
        add_gated_channels(kernels_, linear, input, on_host(streams), begin * step_rows,
                           std::min(end * step_rows, out.width),
                           compute_.thread_scratch[thread].reserve(Tile::kFloats), on_host(out));
      });
}

void CpuStreamMixing::mix_balanced(Rows streams, float norm_epsilon, Rows affine,
                                   const Balancing& balancing, Rows logits, Rows out) {
  const Profile::Step step(compute_.profile, "mixing streams");
  const size_t count = streams.width / out.width;
  compute_.pool.for_each(streams.count, [&](size_t row, size_t /*thread*/) {
    const float* values = on_host(streams)[row];
    const float mean = kernels_.dot(values, values, streams.width) / streams.width;
    const float scale = 1 / std::sqrt(mean + norm_epsilon);
    float* weights = on_host(logits)[row];
    for (size_t i = 0; i < logits.width; ++i) {
      weights[i] = weights[i] * scale * on_host(affine)[0][i] + on_host(affine)[1][i];
    }
    std::fill_n(on_host(out)[row], out.width, 0);
    for (size_t stream = 0; stream < count; ++stream) {
      kernels_.add_scaled(values + stream * out.width, sigmoid(weights[stream]) + balancing.epsilon,
                          out.width, on_host(out)[row]);
      weights[count + stream] = 2 * sigmoid(weights[count + stream]);
    }
    balance(weights + 2 * count, count, balancing);
  });
}

void CpuStreamMixing::mix_by_query(Rows streams, Rows query, Rows out) {
  const Profile::Step step(compute_.profile, "mixing streams");
  const size_t width = out.width;
  const size_t count = streams.width / width;
  compute_.pool.for_each(streams.count, [&](size_t row, size_t /*thread*/) {
    const float* values = on_host(streams)[row];
    std::array<float, kMostStreams> scores{};
    for (size_t i = 0; i < count; ++i) {
      scores.at(i) = kernels_.dot(values + i * width, on_host(query)[0], width) /
                     std::sqrt(static_cast<float>(width));
    }
    const float total = kernels_.log_sum_exp(scores.data(), count);
    std::fill_n(on_host(out)[row], width, 0);
    for (size_t i = 0; i < count; ++i)
      kernels_.add_scaled(values + i * width, std::exp(scores[i] - total), width,
                          on_host(out)[row]);
  });
}

void CpuStreamMixing::spread(Rows output, Rows weights, Rows streams) {
  const Profile::Step step(compute_.profile, "spreading over streams");
  const size_t width = output.width;
  const size_t count = streams.width / width;
  compute_.pool.for_each(streams.count, [&](size_t row, size_t thread) {
    float* values = on_host(streams)[row];
    const float* shares = on_host(weights)[row];
    if (weights.width > count) {
      float* before = compute_.thread_scratch[thread].reserve(streams.width);
      std::copy_n(values, streams.width, before);
      for (size_t to = 0; to < count; ++to) {
        const float* column = shares + count + to;
        kernels_.scale(before, column[0], width, values + to * width);
        for (size_t from = 1; from < count; ++from) {
          kernels_.add_scaled(before + from * width, column[from * count], width,
                              values + to * width);
        }
      }
    }
    for (size_t to = 0; to < count; ++to) {
      kernels_.add_scaled(on_host(output)[row], shares[to], width, values + to * width);
    }
  });
}

void CpuStreamMixing::gate_by_agreement(Rows keys, Rows queries, Rows values) {
  constexpr float kLeastAgreement = 1e-6F;  // as in training, where the root needs a slope
  const Profile::Step step(compute_.profile, "mixing streams");
  const size_t width = values.width;
  compute_.pool.for_each(keys.count, [&](size_t row, size_t /*thread*/) {
    for (size_t start = 0; start < keys.width; start += width) {
      float* key = on_host(keys)[row] + start;
      const float agreement = kernels_.dot(key, on_host(queries)[row] + start, width) /
                              std::sqrt(static_cast<float>(width));
      const float root = std::sqrt(std::max(std::abs(agreement), kLeastAgreement));
      const float gate = sigmoid(agreement == 0 ? 0 : std::copysign(root, agreement));
      kernels_.scale(on_host(values)[row], gate, width, key);
    }
  });
}

}  // namespace lathe
