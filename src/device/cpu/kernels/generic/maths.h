#pragma once

namespace lathe::kernels::LATHE_ISA {

constexpr float kInfinity = __builtin_inff();
// Adding this rounds a small float to an integer, which is left in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

// Within 2 ulp. Exactly 0 below -87 and exactly 1 at 0; saturates above 88.
LATHE_INLINE Floats exponential(Floats x) {
  constexpr float kLog2E = 1.44269504F;
  constexpr float kLn2High = 0.693145752F;  // few enough bits for its multiples to be exact
  constexpr float kLn2Low = 1.42860677e-6F;
  const Floats bounded = smaller(splat<Floats>(88.0F), larger(splat<Floats>(-87.0F), x));
  const Floats rounded = fused(bounded, splat<Floats>(kLog2E), splat<Floats>(kRounder));
  const Floats power = rounded - kRounder;
  Floats rest = fused(power, splat<Floats>(-kLn2High), bounded);
  rest = fused(power, splat<Floats>(-kLn2Low), rest);

  constexpr float kTaylor[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
  auto series = splat<Floats>(1.F / 5040);
  LATHE_UNROLL
  for (const float coefficient : kTaylor) series = fused(series, rest, splat<Floats>(coefficient));
  const auto two_to_power = cast_bits<Floats>((cast_bits<Words>(rounded) + 127) << 23);
  return x < -87.0F ? Floats{} : series * two_to_power;
}

// A vector's worth of an array, or its shorter tail, which thus shares the body's arithmetic.
struct Slice {
  size_t offset;
  size_t count;

  LATHE_INLINE Floats read(const float* array, float padding = 0) const {
    auto values = splat<Floats>(padding);
    std::memcpy(&values, array + offset, count * sizeof(float));
    return values;
  }
  LATHE_INLINE void write(float* array, Floats values) const {
    std::memcpy(array + offset, &values, count * sizeof(float));
  }
};

template <class Body>
LATHE_INLINE void for_slices(size_t count, const Body& body) {
  size_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(Slice{offset, kLanes});
  if (offset < count) body(Slice{offset, count - offset});
}

[[gnu::flatten]] inline float dot_product(const float* a, const float* b, size_t count) {
  Floats sums{};
  for_slices(count, [&](Slice at) { sums = fused(at.read(a), at.read(b), sums); });
  return fold<float>(sums, kAdd);
}

[[gnu::flatten]] inline void rms_norm(const float* values, const float* gain, size_t count,
                                      float epsilon, float* out) {
  const float mean = dot_product(values, values, count) / static_cast<float>(count);
  const float scale = 1 / __builtin_sqrtf(mean + epsilon);
  for_slices(count, [&](Slice at) { at.write(out, at.read(values) * scale * at.read(gain)); });
}

[[gnu::flatten]] inline void layer_norm(const float* values, const float* gain, const float* bias,
                                        size_t count, float epsilon, float* out) {
  Floats sums{};
  for_slices(count, [&](Slice at) { sums += at.read(values); });
  const float mean = fold<float>(sums, kAdd) / static_cast<float>(count);
  Floats squares{};
  for_slices(count, [&](Slice at) {
    const Floats centred = at.read(values, mean) - mean;
    squares = fused(centred, centred, squares);
  });
  const float variance = fold<float>(squares, kAdd) / static_cast<float>(count);
  const float scale = 1 / __builtin_sqrtf(variance + epsilon);
  for_slices(count, [&](Slice at) {
    at.write(out, fused((at.read(values) - mean) * scale, at.read(gain), at.read(bias)));
  });
}

// x (1 + tanh u) / 2 is x times the sigmoid of 2 u.
[[gnu::flatten]] inline void gelu_tanh(const float* values, size_t count, float* out) {
  constexpr float kTwiceRootOfTwoOverPi = 1.59576912F;
  for_slices(count, [&](Slice at) {
    const Floats x = at.read(values);
    at.write(out, x / (1 + exponential(-kTwiceRootOfTwoOverPi * (x + 0.044715F * x * x * x))));
  });
}

// x times the normal distribution is max(x, 0) less |x| times the tail beyond |x|. The polynomial
// is a minimax fit to that tail's logarithm, and moves the result by 5e-8 at most.
[[gnu::flatten]] inline void gelu_exact(const float* values, size_t count, float* out) {
  constexpr float kReach = 6;  // the tail is 1e-9 there
  constexpr float kFit[] = {-1.42277677e-5F, -3.77374177e-4F, 5.2742972e-3F, -3.66594903e-2F,
                            -0.318202943F,   -0.797898531F,   -0.693146825F};
  for_slices(count, [&](Slice at) {
    const Floats x = at.read(values);
    const Floats size =
        smaller(splat<Floats>(kReach), cast_bits<Floats>(cast_bits<Words>(x) & 0x7FFFFFFF));
    auto logarithm = splat<Floats>(3.47337073e-6F);
    LATHE_UNROLL
    for (const float coefficient : kFit)
      logarithm = fused(logarithm, size, splat<Floats>(coefficient));
    at.write(out, fused(-size, exponential(logarithm), larger(Floats{}, x)));
  });
}

// cap * tanh(x / cap), to within a rounding error of the cap.
[[gnu::flatten]] inline void soft_cap(const float* values, float cap, size_t count, float* out) {
  for_slices(count, [&](Slice at) {
    const Floats power = exponential(at.read(values) * (-2 / cap));
    at.write(out, (1 - power) / (1 + power) * cap);
  });
}

[[gnu::flatten]] inline void add(const float* a, const float* b, size_t count, float* out) {
  for_slices(count, [&](Slice at) { at.write(out, at.read(a) + at.read(b)); });
}

[[gnu::flatten]] inline void multiply(const float* a, const float* b, size_t count, float* out) {
  for_slices(count, [&](Slice at) { at.write(out, at.read(a) * at.read(b)); });
}

[[gnu::flatten]] inline void add_scaled(const float* values, float factor, size_t count,
                                        float* totals) {
  for_slices(count, [&](Slice at) {
    at.write(totals, fused(at.read(values), splat<Floats>(factor), at.read(totals)));
  });
}

[[gnu::flatten]] inline void scale(const float* values, float factor, size_t count, float* out) {
  for_slices(count, [&](Slice at) { at.write(out, at.read(values) * factor); });
}

[[gnu::flatten]] inline void silu_multiply(const float* gate, const float* up, size_t count,
                                           float* out) {
  for_slices(count, [&](Slice at) {
    const Floats x = at.read(gate);
    at.write(out, x / (1 + exponential(-x)) * at.read(up));
  });
}

[[gnu::flatten]] inline void sigmoid_multiply(const float* logits, const float* values,
                                              size_t count, float* out) {
  for_slices(count, [&](Slice at) {
    at.write(out, at.read(values) / (1 + exponential(-at.read(logits))));
  });
}

[[gnu::flatten]] inline void relu2_multiply(const float* gate, const float* up, size_t count,
                                            float* out) {
  for_slices(count, [&](Slice at) {
    const Floats x = larger(Floats{}, at.read(gate));
    at.write(out, x * x * at.read(up));
  });
}

[[gnu::flatten]] inline void rotate(float* values, const float* cosines, const float* sines,
                                    size_t pairs) {
  for_slices(pairs, [&](Slice at) {
    const Floats x = at.read(values);
    const Floats y = at.read(values + pairs);
    at.write(values, x * at.read(cosines) - y * at.read(sines));
    at.write(values + pairs, y * at.read(cosines) + x * at.read(sines));
  });
}

[[gnu::flatten]] inline float log_sum_exp(const float* values, size_t count) {
  auto peaks = splat<Floats>(-kInfinity);
  for_slices(count, [&](Slice at) { peaks = larger(peaks, at.read(values, -kInfinity)); });
  const auto peak = fold<float>(peaks, kLarger);
  Floats sums{};
  for_slices(count, [&](Slice at) { sums += exponential(at.read(values, -kInfinity) - peak); });
  return peak + __builtin_logf(fold<float>(sums, kAdd));
}

}  // namespace lathe::kernels::LATHE_ISA
