#pragma once

#include "device/cpu/kernels/kernels.h"

// A codebook type is only ever multiplied in its expanded form, so the bits cannot depend on
// whether it was expanded on loading, or is kept compact and expanded into the first-level cache.
namespace lathe::kernels::LATHE_ISA {

template <class Type>
constexpr size_t kLevelBytes = kChunkColumns / 32 * Type::Expanded::kLevelWords * 4 * kStripRows;

template <class Type>
LATHE_INLINE size_t level_offset(size_t group, size_t word) {
  return Type::Expanded::kLevels + 4 * (group * Type::Expanded::kLevelWords + word);
}

// Writes the indices where their entries belong, and replaces them with scalar loads. Taking them
// from a vector and inserting the entries into another is slower.
template <class Type>
LATHE_INLINE void look_up_one_by_one(const std::byte* compact, const std::byte* ahead,
                                     size_t ahead_bytes, std::byte* expanded) {
  _Pragma("GCC unroll 2") for (size_t group = 0; group < kChunkColumns / 32; ++group) {
    LATHE_UNROLL
    for (uint32_t i = 0; i < Type::Expanded::kLevelWords * kStripVectors; ++i) {
      const uint32_t word = i / kStripVectors;
      BlockWriter(expanded, i % kStripVectors)
          .set_word(
              level_offset<Type>(group, word),
              Type::indices({compact, i % kStripVectors}, group, word) & Type::kGrid.kIndexMask);
    }
  }
  constexpr size_t kRounds = kLevelBytes<Type> / kCacheLine;
  Lookahead<lines_for(kChunkBytes<Type> / kRounds)> lookahead(ahead, ahead_bytes, kRounds);
  const auto* high_halves = reinterpret_cast<const std::byte*>(Type::kGrid.entries) + 2;
  std::byte* words = expanded + level_offset<Type>(0, 0) * kStripRows;
  _Pragma("GCC unroll 1") for (size_t round = 0; round < kRounds; ++round) {
    lookahead.template fetch<1>(0, 1);
    LATHE_UNROLL
    for (size_t i = 0; i < kCacheLine; i += 4, words += 4) {
      const auto two = load<uint32_t>(words);
      uint32_t entries =
          load<uint16_t>(high_halves + size_t{4} * (two & 0xFFFF)) | Type::kGrid.entries[two >> 16];
      asm("" : "+r"(entries));  // or the compiler would insert them after all
      store(words, entries);
    }
  }
}

// Expands one packed block of a strip, and meanwhile prefetches `ahead_bytes` of a later one.
template <class Type>
[[gnu::flatten, gnu::noinline]] void expand_block(const std::byte* __restrict compact,
                                                  const std::byte* ahead, size_t ahead_bytes,
                                                  std::byte* __restrict expanded) {
  constexpr bool kIsPermuted = Type::kGrid.kIsPermuted;
  if constexpr (!kIsPermuted) look_up_one_by_one<Type>(compact, ahead, ahead_bytes, expanded);
  constexpr size_t kRounds = kChunkColumns / 32 * kStripVectors;
  Lookahead<kIsPermuted ? lines_for(kChunkBytes<Type> / kRounds) : 1> lookahead(ahead, ahead_bytes,
                                                                                kRounds);
  _Pragma("GCC unroll 1") for (size_t vector = 0; vector < kStripVectors; ++vector) {
    const Block block{compact, vector};
    const BlockWriter out(expanded, vector);
    Words shared{};
    _Pragma("GCC unroll 2") for (size_t group = 0; group < kChunkColumns / 32; ++group) {
      if constexpr (kIsPermuted) lookahead.template fetch<1>(0, 1);
      LATHE_UNROLL
      for (uint32_t word = 0; word < Type::Expanded::kLevelWords; ++word) {
        Words levels = out.word(level_offset<Type>(group, word));
        if constexpr (kIsPermuted) {
          levels = look_up_shorts(Type::kGrid.entries, Type::indices(block, group, word));
        }
        if constexpr (requires { &Type::signs; }) {
          levels |= signs_of(Type::signs(block, group), word, 3);
        }
        out.set_word(level_offset<Type>(group, word), levels);
      }
      shared |= Type::copy_rest(block, group, out);
    }
    Type::finish(block, shared, out);
  }
}

template <class Type>
void pack_expanded(const std::byte* rows, size_t row_bytes, std::byte* strip) {
  alignas(kCacheLine) std::byte compact[kChunkBytes<Type>];
  for (size_t block = 0; block < row_bytes; block += Type::kLayout.bytes) {
    pack_columns<Type>(rows + block, row_bytes, Type::kLayout.bytes, compact, rows);
    expand_block<Type>(compact, compact, 0, strip);
    strip += kChunkBytes<typename Type::Expanded>;
  }
}

template <class Type>
void multiply_compact(const Strips& strips, const PreparedInput& input, size_t first_token,
                      size_t tokens, float* out) {
  using Expanded = typename Type::Expanded;
  alignas(kCacheLine) std::byte buffer[kChunkBytes<Type>];
  alignas(kCacheLine) std::byte expanded[kChunkBytes<Expanded>];
  for_chunks(strips.count, input.columns, tokens, out,
             [&](size_t strip, size_t at, size_t columns) {
               const ChunkSource compact =
                   find_chunk<Type>(strips, input.columns, strip, at, columns, tokens, buffer);
               // Expanding takes about as long as multiplying four tokens.
               const size_t share = compact.ahead_bytes * 4 / (4 + tokens);
               expand_block<Type>(compact.data, compact.ahead, share, expanded);
               multiply_source<Expanded>(
                   {expanded, compact.ahead + share, compact.ahead_bytes - share}, columns,
                   chunk_at<QuantizedChunk<plain_form(Expanded::kForm)>>(input, at, first_token),
                   tokens, out + strip * kStripRows);
             });
}

}  // namespace lathe::kernels::LATHE_ISA
