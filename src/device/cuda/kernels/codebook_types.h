#pragma once

#include "device/cuda/kernels/block_types.h"

// How to read a run of each codebook type. A card looks entries up cheaply, so these stay compact.
namespace lathe::cuda {

// A codebook with a byte for each weight.
template <uint32_t kEntries, uint32_t kWords>
struct Codebook {
  struct alignas(4 * kWords) Entry {
    uint32_t words[kWords];
  };

  // Four magnitudes, each divided by `unit`.
  constexpr Codebook(const uint32_t (&grid)[kEntries], uint32_t unit) {
    for (uint32_t i = 0; i < kEntries; ++i) entries[i].words[0] = grid[i] / unit;
  }
  // Eight fields of two bits, each of which picks a level.
  constexpr Codebook(const uint16_t (&grid)[kEntries], const uint8_t (&levels)[3]) {
    for (uint32_t i = 0; i < 8 * kEntries; ++i) {
      const uint32_t level = levels[(grid[i / 8] >> (i % 8 * 2)) & 3];
      entries[i / 8].words[i / 4 % 2] |= level << (i % 4 * 8);
    }
  }

  Entry entries[kEntries] = {};
};

constexpr uint8_t kTritEighths[3] = {0, 8, 16};

// The CPU halves IQ3_XXS's magnitudes, which are all even.
static LATHE_CARD_TABLE Codebook<256, 1> kIq3XxsBook{kIq3XxsGrid, 2};
static LATHE_CARD_TABLE Codebook<512, 1> kIq3SBook{kIq3SGrid, 1};
static LATHE_CARD_TABLE Codebook<256, 2> kIq2XxsBook{kIq2XxsGrid, kIq2Magnitudes};
static LATHE_CARD_TABLE Codebook<512, 2> kIq2XsBook{kIq2XsGrid, kIq2Magnitudes};
static LATHE_CARD_TABLE Codebook<1024, 2> kIq2SBook{kIq2SGrid, kIq2Magnitudes};
static LATHE_CARD_TABLE Codebook<2048, 2> kIq1Book{kIq1Grid, kTritEighths};

// Negates those of four magnitudes, none of which is zero, whose bits are set.
LATHE_ON_CARD uint32_t with_signs(uint32_t magnitudes, uint32_t signs) {
  return (magnitudes ^ (spread_bits(signs) * 0xFF)) + spread_bits(signs);
}

// Seven signs give the eighth, since an even number of the weights is negative.
LATHE_ON_CARD uint32_t eight_signs(uint32_t seven) {
  return (seven & 127) | (count_bits(seven & 127) & 1) << 7;
}

// A group's scale is an odd multiple of the block's, times `unit`.
LATHE_ON_CARD float odd_scale(float of_block, uint32_t number, float unit) {
  return of_block * (2 * unit) * (number + 0.5F);
}

// `entry_at(i)` and `signs_at(i)` are for weights 8 i to 8 i + 7.
template <class EntryAt, class SignsAt>
LATHE_ON_CARD Run run_of_entries(const EntryAt& entry_at, const SignsAt& signs_at) {
  Run run{};
  LATHE_UNROLLED
  for (uint32_t i = 0; i < 4; ++i) {
    const auto entry = entry_at(i);
    run.codes[2 * i] = with_signs(entry.words[0], signs_at(i));
    run.codes[2 * i + 1] = with_signs(entry.words[1], signs_at(i) >> 4);
  }
  return run;
}

struct Iq3Xxs : TypeOf<256, 98, Summing::kScaleByChunk> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t rest = block.word(66 + 4 * index);
    const Run run = run_of<0>([&](uint32_t i) {
      return with_signs(kIq3XxsBook.entries[block.bits(2 + 8 * index, 8 * i, 8)].words[0],
                        eight_signs(rest >> (i / 2 * 7)) >> (i % 2 * 4));
    });
    return scaled(run, odd_scale(block.narrow_half(0), rest >> 28, 0.5F));
  }
};

struct Iq3S : TypeOf<256, 110, Summing::kScaleByChunk> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t ninths = block.bits(66, 8 * index, 8);
    const Run run = run_of<0>([&](uint32_t i) {
      const uint32_t entry = block.bits(2 + 8 * index, 8 * i, 8) | ((ninths >> i) & 1) << 8;
      return with_signs(kIq3SBook.entries[entry].words[0], block.word(74 + 4 * index) >> (4 * i));
    });
    return scaled(run, odd_scale(block.narrow_half(0), block.bits(106, 4 * index, 4), 1));
  }
};

struct Iq2Xxs : TypeOf<256, 66, Summing::kScaleByChunk> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t rest = block.word(6 + 8 * index);
    const Run run = run_of_entries(
        [&](uint32_t i) { return kIq2XxsBook.entries[block.bits(2 + 8 * index, 8 * i, 8)]; },
        [&](uint32_t i) { return eight_signs(rest >> (7 * i)); });
    return scaled(run, odd_scale(block.narrow_half(0), rest >> 28, 0.125F));
  }
};

LATHE_ON_CARD Run with_iq2_scales(Run run, Fields block, uint32_t offset, uint32_t index) {
  return scaled_by_half(run, [&](uint32_t half) {
    return odd_scale(block.narrow_half(0), block.bits(offset, 8 * index + 4 * half, 4), 0.125F);
  });
}

struct Iq2Xs : TypeOf<256, 74, Summing::kScaleByChunk, 16> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const Run run = run_of_entries(
        [&](uint32_t i) { return kIq2XsBook.entries[block.bits(2 + 8 * index, 16 * i, 9)]; },
        [&](uint32_t i) { return eight_signs(block.bits(2 + 8 * index, 16 * i + 9, 7)); });
    return with_iq2_scales(run, block, 66, index);
  }
};

struct Iq2S : TypeOf<256, 82, Summing::kScaleByChunk, 16> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t high = block.bits(66, 8 * index, 8);
    const Run run = run_of_entries(
        [&](uint32_t i) {
          return kIq2SBook
              .entries[block.bits(2 + 4 * index, 8 * i, 8) | (high >> (2 * i) & 3) << 8];
        },
        [&](uint32_t i) { return block.bits(34 + 4 * index, 8 * i, 8); });
    return with_iq2_scales(run, block, 74, index);
  }
};

// Codes count eighths: a trit is moved up or down by one. `entry_at(i)` has the direction in
// bit 11.
template <class EntryAt>
LATHE_ON_CARD Run run_of_eighths(const EntryAt& entry_at) {
  return run_of<9>([&](uint32_t i) {
    const uint32_t number = entry_at(i / 2);
    const auto entry = kIq1Book.entries[number & 2047];
    return entry.words[i % 2] | ((number & 2048) != 0 ? 0 : 0x02020202);
  });
}

struct Iq1S : TypeOf<256, 50, Summing::kScaleByChunk> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t rest = block.bits(34, 16 * index, 16);
    const Run run = run_of_eighths([&](uint32_t i) {
      return block.bits(2 + 4 * index, 8 * i, 8) | (rest >> (3 * i) & 7) << 8 | rest >> 15 << 11;
    });
    return scaled(run, odd_scale(block.narrow_half(0), rest >> 12 & 7, 0.125F));
  }
};

struct Iq1M : TypeOf<256, 56, Summing::kScaleByChunk, 16> {
  LATHE_ON_CARD static Run read(Fields block, uint32_t index) {
    const uint32_t high = block.bits(32, 16 * index, 16);
    const Run run = run_of_eighths(
        [&](uint32_t i) { return block.bits(4 * index, 8 * i, 8) | (high >> (4 * i) & 15) << 8; });
    const float of_block = float_of_half(block.bits(48, 12, 4) | block.bits(48, 28, 4) << 4 |
                                         block.bits(48, 44, 4) << 8 | block.bits(48, 60, 4) << 12);
    return scaled_by_half(run, [&](uint32_t half) {
      return odd_scale(of_block, block.bits(48, index / 2 * 16 + index % 2 * 6 + 3 * half, 3),
                       0.125F);
    });
  }
};

}  // namespace lathe::cuda
