// AVX-512 with VNNI: Cascade Lake, Zen 4 and later.
#define LATHE_ISA avx512
#define LATHE_LANES 16

#include <immintrin.h>

#include "kernels/generic/vector.h"

namespace lathe::kernels::avx512 {

// Of 32 registers, 24 accumulate: two vectors of rows by six tokens as integers and as floats, or
// by twelve tokens as one or the other.
constexpr size_t kQuantizedTokens = 6;
constexpr size_t kDirectTokens = 4;
constexpr size_t kFloatTokens = 12;
constexpr size_t kTernaryTokens = 12;

// The masked forms with every lane set are the plain instructions. GCC 12 warns, wrongly, of an
// uninitialised value in the unmasked intrinsics.
constexpr __mmask16 kAll = 0xFFFF;

LATHE_INLINE Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

LATHE_INLINE Floats load_halves(const void* source) {
  return _mm512_maskz_cvtph_ps(kAll, load<__m256i>(source));
}

LATHE_INLINE void store_halves(void* destination, Floats values) {
  store(destination, _mm512_maskz_cvtps_ph(kAll, values, _MM_FROUND_TO_NEAREST_INT));
}

LATHE_INLINE Words load_shorts(const void* source) {
  return cast_bits<Words>(_mm512_maskz_cvtepu16_epi32(kAll, load<__m256i>(source)));
}

LATHE_INLINE Ints load_signed_bytes(const void* source) {
  return cast_bits<Ints>(_mm512_maskz_cvtepi8_epi32(kAll, load<__m128i>(source)));
}

LATHE_INLINE void store_low_bytes(void* destination, Words values) {
  store(destination, _mm512_maskz_cvtepi32_epi8(kAll, cast_bits<__m512i>(values)));
}

LATHE_INLINE Words look_up_bytes(const int8_t (&table)[16], Words indices) {
  const __m512i tables = _mm512_maskz_broadcast_i32x4(kAll, load<__m128i>(table));
  return cast_bits<Words>(_mm512_shuffle_epi8(tables, cast_bits<__m512i>(indices)));
}

LATHE_INLINE Words gather(const uint32_t* table, Words indices) {
  return cast_bits<Words>(
      _mm512_mask_i32gather_epi32(__m512i{}, kAll, cast_bits<__m512i>(indices), table, 4));
}

// Sums, in each lane, the products of four unsigned codes less `kZero` and four activations.
template <int32_t kZero>
struct Dot {
  // `low` and `high` sum a group's activations in the first and last two places of each four.
  static int32_t start(uint32_t low, uint32_t high) { return (low + high) * -kZero; }

  static Ints add(Ints sums, Words codes, Words activations) {
    // Around the intrinsic, GCC 12 copies every accumulator to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(activations));
    return sums;
  }

  static Ints finish(Ints sums) { return sums; }
};

}  // namespace lathe::kernels::avx512

#include "kernels/generic/table.h"

namespace lathe::kernels::avx512 {
extern constinit const Kernels kTable = make_table("avx512");
}
