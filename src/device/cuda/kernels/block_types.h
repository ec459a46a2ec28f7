#pragma once

#include "device/cuda/kernels/strip.h"
#include "formats/codebooks.h"

// How to read a run of each type that has no codebook; formats/blocks.h has the fields. Scales and
// offsets are computed exactly as on the CPU.
namespace lathe::cuda {

// Of 32 weights, each of which is scale * code + offset. With groups of 16 there are two of each.
struct Run {
  uint32_t codes[8];  // signed bytes
  float scales[2];
  float offsets[2];
};

// `word_at(i)` gives the codes of weights 4 i to 4 i + 3, each plus `kZero` and then below 128.
template <uint32_t kZero, class WordAt>
LATHE_ON_CARD Run run_of(const WordAt& word_at) {
  Run run{};
  LATHE_UNROLLED
  for (uint32_t i = 0; i < 8; ++i) {
    const uint32_t word = word_at(i);
    run.codes[i] = kZero == 0 ? word : (word + (128 - kZero) * 0x01010101) ^ 0x80808080;
  }
  return run;
}

LATHE_ON_CARD Run scaled(Run run, float scale, float offset = 0) {
  run.scales[0] = scale;
  run.offsets[0] = offset;
  return run;
}

template <class ScaleOf>
LATHE_ON_CARD Run scaled_by_half(Run run, const ScaleOf& scale_of) {
  run.scales[0] = scale_of(0);
  run.scales[1] = scale_of(1);
  return run;
}

// Gives each of the four lowest bits a byte.
LATHE_ON_CARD uint32_t spread_bits(uint32_t bits) { return ((bits & 15) * 0x204081) & 0x01010101; }

// Thirty-two codes in sixteen bytes: the low nibbles come first, then the high ones.
LATHE_ON_CARD uint32_t nibbles_at(Fields block, uint32_t offset, uint32_t i) {
  return block.byte_bits(offset + i % 4 * 4, i / 4 * 4, 4);
}

struct Levels {
  constexpr explicit Levels(const int8_t (&levels)[16]) {
    for (uint32_t i = 0; i < 16; ++i)
      words[i / 4] |= uint32_t{static_cast<uint8_t>(levels[i])} << (i % 4 * 8);
  }
  uint32_t words[4] = {};
};
constexpr Levels kIq4Words{kIq4Levels};
constexpr Levels kFp4Words{kFp4Levels};

// The levels of the low nibbles of four bytes, and of their high ones.
template <const Levels& kLevels>
LATHE_ON_CARD void look_up_levels(uint32_t nibbles, uint32_t& low, uint32_t& high) {
  constexpr Levels kTable = kLevels;
  const auto four = [&](uint32_t picks) {
    return pick_bytes(pick_bytes(kTable.words[0], kTable.words[1], picks & 0x7777),
                      pick_bytes(kTable.words[2], kTable.words[3], picks & 0x7777),
                      0x3210 | (picks & 0x8888) >> 1);
  };
  const uint32_t first = four(nibbles);
  const uint32_t second = four(nibbles >> 16);
  low = pick_bytes(first, second, 0x6420);
  high = pick_bytes(first, second, 0x7531);
}

template <const Levels& kLevels>
LATHE_ON_CARD Run run_of_levels(Fields block, uint32_t offset) {
  Run run{};
  LATHE_UNROLLED
  for (uint32_t i = 0; i < 4; ++i)
    look_up_levels<kLevels>(block.word(offset + 4 * i), run.codes[i], run.codes[4 + i]);
  return run;
}

struct Q40 : TypeOf<32, 18, Summing::kScaleByRun> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    return scaled(run_of<8>([&](uint32_t i) { return nibbles_at(block, 2, i); }),
                  block.narrow_half(0));
  }
};

struct Q41 : TypeOf<32, 20, Summing::kScaleByRun> {
  static constexpr bool kHasOffsets = true;
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    return scaled(run_of<0>([&](uint32_t i) { return nibbles_at(block, 4, i); }), block.half(0, 0),
                  block.half(0, 1));
  }
};

// The fifth bits come before the nibbles.
LATHE_ON_CARD Run run_of_five_bits(Fields block, uint32_t offset) {
  return run_of<16>([&](uint32_t i) {
    return nibbles_at(block, offset + 4, i) | spread_bits(block.word(offset) >> (4 * i)) << 4;
  });
}

struct Q50 : TypeOf<32, 22, Summing::kScaleByRun> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    return scaled(run_of_five_bits(block, 2), block.narrow_half(0));
  }
};

struct Q51 : TypeOf<32, 24, Summing::kScaleByRun> {
  static constexpr bool kHasOffsets = true;
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    const float scale = block.half(0, 0);
    return scaled(run_of_five_bits(block, 4), scale, block.half(0, 1) + 16 * scale);
  }
};

struct Q80 : TypeOf<32, 34, Summing::kScaleByRun> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    return scaled(run_of<0>([&](uint32_t i) { return block.word(2 + 4 * i); }),
                  block.narrow_half(0));
  }
};

// 256 codes in 64 bytes: each 32 bytes hold four runs.
LATHE_ON_CARD uint32_t two_bits_at(Fields block, uint32_t offset, uint32_t run, uint32_t i) {
  return block.byte_bits(offset + run / 4 * 32 + 4 * i, run % 4 * 2, 2);
}

struct Q2K : TypeOf<256, 84, Summing::kScaleByChunk, 16> {
  static constexpr bool kHasOffsets = true;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    Run run = run_of<0>([&](uint32_t i) { return two_bits_at(block, 16, index, i); });
    LATHE_UNROLLED
    for (uint32_t half = 0; half < 2; ++half) {
      run.scales[half] = block.half(80, 0) * block.bits(0, 16 * index + 8 * half, 4);
      run.offsets[half] = -block.half(80, 1) * block.bits(0, 16 * index + 8 * half + 4, 4);
    }
    return run;
  }
};

struct Q3K : TypeOf<256, 110, Summing::kScaleByChunk, 16> {
  static constexpr uint32_t kNarrowAt = 108;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const Run run = run_of<4>([&](uint32_t i) {
      return two_bits_at(block, 32, index, i) | block.byte_bits(4 * i, index, 1) << 2;
    });
    const uint32_t four = block.byte_bits(96 + index / 2 % 2 * 4, index / 4 * 4, 4) |
                          block.byte_bits(104, index / 2 * 2, 2) << 4;
    return scaled_by_half(run, [&](uint32_t half) {
      return block.narrow_half(108) * (((four >> (index % 2 * 16 + 8 * half)) & 63) - 32.0F);
    });
  }
};

// A run's scale (0) or minimum (1) in Q4_K and Q5_K. The last four borrow from the first four.
LATHE_ON_CARD float six_bits_of(Fields block, uint32_t run, uint32_t which) {
  const uint32_t own = 4 + 4 * which;
  const uint32_t four = run < 4
                            ? block.word(own)
                            : block.byte_bits(12, 4 * which, 4) | block.byte_bits(own, 6, 2) << 4;
  return (four >> (run % 4 * 8)) & 63;
}

struct Q4K : TypeOf<256, 144, Summing::kScaleByChunk> {
  static constexpr bool kHasOffsets = true;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const Run run = run_of<0>(
        [&](uint32_t i) { return block.byte_bits(16 + index / 2 * 32 + 4 * i, index % 2 * 4, 4); });
    return scaled(run, block.half(0, 0) * six_bits_of(block, index, 0),
                  -block.half(0, 1) * six_bits_of(block, index, 1));
  }
};

struct Q5K : TypeOf<256, 176, Summing::kScaleByChunk> {
  static constexpr bool kHasOffsets = true;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const Run run = run_of<16>([&](uint32_t i) {
      return block.byte_bits(48 + index / 2 * 32 + 4 * i, index % 2 * 4, 4) |
             block.byte_bits(16 + 4 * i, index, 1) << 4;
    });
    const float scale = block.half(0, 0) * six_bits_of(block, index, 0);
    return scaled(run, scale, -block.half(0, 1) * six_bits_of(block, index, 1) + 16 * scale);
  }
};

struct Q6K : TypeOf<256, 210, Summing::kScaleByChunk, 16> {
  static constexpr uint32_t kNarrowAt = 208;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const Run run = run_of<32>([&](uint32_t i) {
      return block.byte_bits(index / 4 * 64 + index % 2 * 32 + 4 * i, index / 2 % 2 * 4, 4) |
             two_bits_at(block, 128, index, i) << 4;
    });
    return scaled_by_half(run, [&](uint32_t half) {
      return block.narrow_half(208) *
             static_cast<int8_t>(block.bits(192, 16 * index + 8 * half, 8));
    });
  }
};

struct Iq4Nl : TypeOf<32, 18, Summing::kScaleByRun> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    return scaled(run_of_levels<kIq4Words>(block, 2), block.narrow_half(0));
  }
};

struct Iq4Xs : TypeOf<256, 136, Summing::kScaleByChunk> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t number = block.bits(4, 4 * index, 4) | block.bits(0, 16 + 2 * index, 2) << 4;
    return scaled(run_of_levels<kIq4Words>(block, 8 + 16 * index),
                  block.half(0, 0) * (number - 32.0F));
  }
};

struct Mxfp4 : TypeOf<32, 17, Summing::kScaleByRun> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t /*run*/) {
    return scaled(run_of_levels<kFp4Words>(block, 1),
                  float_of_bits(block.read<uint8_t>(0) << 23) * 0.5F);
  }
};

struct Nvfp4 : TypeOf<64, 36, Summing::kScaleByRun, 16> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    Run run{};
    LATHE_UNROLLED
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t low = i / 2 * 4 + i % 2;
      look_up_levels<kFp4Words>(block.word(4 + 16 * index + 4 * i), run.codes[low],
                                run.codes[low + 2]);
    }
    // The code of NaN counts as zero. The others' bits become the lowest of a float's exponent.
    return scaled_by_half(run, [&](uint32_t half) {
      const uint32_t code = block.bits(0, 16 * index + 8 * half, 8);
      return float_of_bits(code == 0x7F ? 0 : (code & 0x7F) << 20) * 0x1p119F;
    });
  }
};

// Bonsai's types, in which a term is a block.
template <uint32_t kBlockWeights, uint32_t kBits>
struct BitCodes : TypeOf<kBlockWeights, 2 + kBlockWeights * kBits / 8, Summing::kIntegers> {
  static constexpr uint32_t kTermRuns = kBlockWeights / 32;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const Run run = run_of<1>([&](uint32_t i) {
      const uint32_t four = block.bits(2, (32 * index + 4 * i) * kBits, 4 * kBits);
      const uint32_t twice = four | four << 12;
      return kBits == 1 ? spread_bits(four) << 1 : (twice | twice << 6) & 0x03030303;
    });
    return scaled(run, block.narrow_half(0));
  }
};

// A byte is a fraction of 256, and tripling it drops its first digit in base three.
struct Ptq10 : TypeOf<128, 28, Summing::kIntegers> {
  static constexpr uint32_t kTermRuns = 4;

  // For the low bytes of a word's two halves.
  LATHE_ON_CARD static uint32_t two_digits(uint32_t bytes, uint32_t place) {
    const auto power = static_cast<uint32_t>(0x511B090301 >> (8 * place)) & 0xFF;
    return ((((bytes & 0x00FF00FF) * power) & 0x00FF00FF) * 3 >> 8) & 0x00030003;
  }
  LATHE_ON_CARD static uint32_t four_digits(Fields block, uint32_t quad) {
    if (quad >= 30) {
      const uint32_t word = block.word(24);
      const uint32_t pair = (word & 0xFF) | (word & 0xFF00) << 8;
      return pick_bytes(two_digits(pair, 2 * (quad - 30)), two_digits(pair, 2 * (quad - 30) + 1),
                        0x6420);
    }
    const uint32_t word = block.word(quad < 20 ? quad % 4 * 4 : 16 + quad % 2 * 4);
    const uint32_t place = quad < 20 ? quad / 4 : quad / 2 - 10;
    return two_digits(word, place) | two_digits(word >> 8, place) << 8;
  }
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    return scaled(run_of<1>([&](uint32_t i) { return four_digits(block, 8 * index + i); }),
                  block.half(24, 1));
  }
};

// The row forms of formats/ternary.h.
LATHE_ON_CARD Run run_of_trits(Fields block, uint32_t index) {
  return run_of<1>([&](uint32_t i) {
    return block.byte_bits(index / 2 * 16 + i % 4 * 4, index % 2 * 4 + i / 4 * 2, 2);
  });
}

struct PlainTrits : TypeOf<64, 16, Summing::kIntegers> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    return scaled(run_of_trits(block, index), 1);
  }
};

struct ScaledTrits : TypeOf<256, 66, Summing::kIntegers> {
  static constexpr uint32_t kNarrowAt = 64;
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    return scaled(run_of_trits(block, index), block.narrow_half(64));
  }
};

// A block of floats is a run.
struct F32 : TypeOf<kFloatBlock, 4 * kFloatBlock, Summing::kFloats> {
  LATHE_ON_CARD static float weight(Fields block, uint32_t i) {
    return float_of_bits(block.word(4 * i));
  }
};

struct F16 : TypeOf<kFloatBlock, 2 * kFloatBlock, Summing::kFloats> {
  LATHE_ON_CARD static float weight(Fields block, uint32_t i) { return block.half(0, i); }
};

struct Bf16 : TypeOf<kFloatBlock, 2 * kFloatBlock, Summing::kFloats> {
  LATHE_ON_CARD static float weight(Fields block, uint32_t i) {
    return float_of_bits(block.bits(0, 16 * i, 16) << 16);
  }
};

}  // namespace lathe::cuda
