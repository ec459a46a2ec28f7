#pragma once

#include "device/cpu/kernels/kernels.h"

// Packing transposes a strip's blocks field by field: what lay at byte `offset` of each row's block
// lies at `offset * kStripRows`, one row after another. A field is a small scale or a 32-bit word.
// A word of codes holds four neighbouring weights, which is what a dot-product instruction takes.
namespace lathe::kernels::LATHE_ISA {

struct Layout {
  size_t weights;
  size_t bytes;
  size_t shorts_begin = 0;  // the fields in this range of bytes have 16 bits
  size_t shorts_end = 0;
  bool has_byte_scale = false;  // that range is one byte instead
};

LATHE_INLINE void prefetch_lines(const std::byte* first, size_t bytes) {
  LATHE_UNROLL
  for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(first + line);
}

// Within each four lanes, gives two lanes from `kFirst` on of both vectors: in turn if `kInTurn`,
// and otherwise `a`'s before `b`'s.
template <size_t kFirst, bool kInTurn, size_t... kLane>
LATHE_INLINE Words mix_quads(Words a, Words b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b,
                                 (kLane / 4 * 4 + kFirst + (kInTurn ? kLane / 2 : kLane) % 2 +
                                  (kInTurn ? kLane : kLane / 2) % 2 * kLanes)...);
}

// Packs four neighbouring words of a vector of rows.
LATHE_INLINE void pack_quad(const std::byte* rows, size_t row_bytes, std::byte* out) {
  constexpr auto kEach = std::make_index_sequence<kLanes>();
  Words quads[4];
  LATHE_UNROLL
  for (size_t row = 0; row < 4; ++row)
    quads[row] = load_quads(rows + row * row_bytes, 4 * row_bytes);
  const Words low[] = {mix_quads<0, true>(quads[0], quads[1], kEach),
                       mix_quads<0, true>(quads[2], quads[3], kEach)};
  const Words high[] = {mix_quads<2, true>(quads[0], quads[1], kEach),
                        mix_quads<2, true>(quads[2], quads[3], kEach)};
  constexpr size_t kFieldBytes = 4 * kStripRows;
  store(out, mix_quads<0, false>(low[0], low[1], kEach));
  store(out + kFieldBytes, mix_quads<2, false>(low[0], low[1], kEach));
  store(out + 2 * kFieldBytes, mix_quads<0, false>(high[0], high[1], kEach));
  store(out + 3 * kFieldBytes, mix_quads<2, false>(high[0], high[1], kEach));
}

template <class Field>
LATHE_INLINE void pack_fields(const std::byte* rows, size_t row_bytes, size_t bytes,
                              std::byte* out) {
  for (size_t offset = 0; offset < bytes;
       offset += sizeof(Field), out += kStripRows * sizeof(Field)) {
    _Pragma("GCC unroll 4") for (size_t row = 0; row < kStripRows; ++row) {
      store(out + row * sizeof(Field), load<Field>(rows + row * row_bytes + offset));
    }
  }
}

// Packs the first `bytes` of each row as words. The last four may overlap those before them.
[[gnu::noinline]] inline void pack_words(const std::byte* rows, size_t row_bytes, size_t bytes,
                                         std::byte* out, const std::byte* ahead = nullptr) {
  if (bytes < 16) return pack_fields<uint32_t>(rows, row_bytes, bytes, out);
  for (size_t vector = 0; vector < kStripVectors; ++vector) {
    for (size_t next = 0; next < bytes; next += 16) {
      const size_t offset = smaller(next, bytes - 16);
      if (ahead != nullptr) {
        prefetch_lines(ahead + (offset * kStripRows + vector * 16 * kLanes) / 2, 8 * kLanes);
      }
      pack_quad(rows + vector * kLanes * row_bytes + offset, row_bytes,
                out + offset * kStripRows + vector * sizeof(Words));
    }
  }
}

// Packs the blocks in the first `bytes` of each of a strip's rows. Meanwhile it prefetches half as
// much as it writes, from `ahead` on.
inline void pack_blocks(const Layout& layout, const std::byte* rows, size_t row_bytes, size_t bytes,
                        std::byte* out, const std::byte* ahead) {
  if (layout.shorts_end == 0) return pack_words(rows, row_bytes, bytes, out, ahead);
  for (size_t block = 0; block < bytes; block += layout.bytes) {
    const size_t shorts = block + layout.shorts_begin;
    // The shorts are at one end of a block.
    const size_t words = layout.shorts_begin == 0 ? block + layout.shorts_end : block;
    const size_t short_bytes = layout.shorts_end - layout.shorts_begin;
    __builtin_prefetch(ahead + shorts * kStripRows / 2);
    if (layout.has_byte_scale) {
      pack_fields<uint8_t>(rows + shorts, row_bytes, short_bytes, out + shorts * kStripRows);
    } else {
      pack_fields<uint16_t>(rows + shorts, row_bytes, short_bytes, out + shorts * kStripRows);
    }
    pack_words(rows + words, row_bytes, layout.bytes - short_bytes, out + words * kStripRows,
               ahead + words * kStripRows / 2);
  }
}

// `width` bits from position `from` of each byte, moved to position `to`.
LATHE_INLINE Words bits_of_bytes(Words word, uint32_t from, uint32_t width, uint32_t to) {
  const Words moved = from < to ? word << (to - from) : word >> (from - to);
  return moved & (((1U << width) - 1) * 0x01010101 << to);
}

// One vector of rows of a packed block, read by the offsets that the file's block has.
struct Block {
  const std::byte* data;
  size_t vector;

  // Counts offsets from this one. GCC then computes one address for all of a group's steps.
  LATHE_INLINE Block from(size_t offset) const { return {data + offset * kStripRows, vector}; }
  LATHE_INLINE const std::byte* field(size_t offset, size_t width) const {
    return data + offset * kStripRows + vector * kLanes * width;
  }
  LATHE_INLINE Words word(size_t offset) const { return load<Words>(field(offset, 4)); }
  LATHE_INLINE Words shorts(size_t offset) const { return load_shorts(field(offset, 2)); }
  LATHE_INLINE Floats half(size_t offset) const { return load_halves(field(offset, 2)); }

  // `width` bits from position `bit` of the little-endian array that starts at `offset`.
  LATHE_INLINE Words bits(size_t offset, size_t bit, size_t width) const {
    return (word(offset + bit / 32 * 4) >> static_cast<uint32_t>(bit % 32)) & ((1U << width) - 1);
  }
  LATHE_INLINE Words byte_bits(size_t offset, uint32_t from, uint32_t width,
                               uint32_t to = 0) const {
    return bits_of_bytes(word(offset), from, width, to);
  }
};

struct BlockWriter : Block {
  LATHE_INLINE BlockWriter(std::byte* start, size_t of_vector) : Block{start, of_vector} {}

  LATHE_INLINE void set_word(size_t offset, Words value) const {
    store(const_cast<std::byte*>(field(offset, 4)), value);
  }
  LATHE_INLINE void set_shorts(size_t offset, Words value) const {
    store(const_cast<std::byte*>(field(offset, 2)), __builtin_convertvector(value, Shorts));
  }
};

// A type may then `reorder` the bits within a block, so that they are cheaper to read.
template <class Type>
LATHE_INLINE void pack_columns(const std::byte* rows, size_t row_bytes, size_t bytes,
                               std::byte* out, const std::byte* ahead) {
  pack_blocks(Type::kLayout, rows, row_bytes, bytes, out, ahead);
  if constexpr (requires { &Type::reorder; }) {
    for (size_t block = 0; block < bytes; block += Type::kLayout.bytes) {
      for (size_t vector = 0; vector < kStripVectors; ++vector) {
        Type::reorder({out + block * kStripRows, vector});
      }
    }
  }
}

template <class Type>
void pack(const std::byte* rows, size_t row_bytes, std::byte* strip) {
  pack_columns<Type>(rows, row_bytes, row_bytes, strip, rows);
}

// A block is not read in address order, which defeats the hardware's prefetcher: without this,
// decoding Q6_K reaches half of the read bandwidth. The distance must cover the largest block and
// the memory's latency: on Zen 5, 4.5 KiB gave 80%, and 9 to 20 KiB all of it.
constexpr size_t kPrefetchDistance = 9216;

// One or two tokens only wait for memory, so they also prefetch further on into the second-level
// cache, which keeps more misses in flight. On Zen 4 that takes Q6_K from 62% of the bandwidth to
// over 90%; on Zen 5 it changes nothing.
template <size_t kTokens>
LATHE_INLINE void prefetch_weights(const std::byte* first, size_t bytes) {
  prefetch_lines(first, bytes);
  LATHE_UNROLL
  for (size_t line = 0; kTokens <= 2 && line < bytes; line += kCacheLine) {
    __builtin_prefetch(first + kPrefetchDistance + line, 0, 2);
  }
}

// Inputs are stored in chunks of columns, all tokens of one chunk together, so that a kernel reads
// them in address order.
constexpr size_t kChunkColumns = 256;

template <class Type>
constexpr size_t kChunkBytes =
    kChunkColumns / Type::kLayout.weights* Type::kLayout.bytes* kStripRows;

// Where a kernel finds a chunk of a strip, and what it prefetches while it reads that.
struct ChunkSource {
  const std::byte* data;
  const std::byte* ahead;
  size_t ahead_bytes;  // for a whole chunk
};

// A few tokens follow the weights through memory. Many tokens outweigh the weights, so each chunk
// of theirs meets all strips while it is in cache.
constexpr bool goes_across_strips(size_t tokens) { return tokens > 32; }

// The packed weights to prefetch while the chunk at `offset` of that strip is multiplied.
LATHE_INLINE const std::byte* later_weights(const Strips& strips, size_t strip_bytes, size_t strip,
                                            size_t offset, size_t chunk_bytes, size_t tokens) {
  const size_t end = strips.count * strip_bytes;
  size_t later = strip * strip_bytes + offset + kPrefetchDistance;
  if (goes_across_strips(tokens)) {
    const size_t next_chunk = offset + chunk_bytes < strip_bytes ? offset + chunk_bytes : end;
    later = strip + 1 < strips.count ? (strip + 1) * strip_bytes + offset : next_chunk;
  }
  const bool jumps = strips.next != nullptr && later + chunk_bytes / 2 > end;
  return jumps ? strips.next + later - end : strips.data + later;
}

// Weights that are packed already, or else rows as a file has them. Those are packed a chunk at a
// time into `buffer`, while the next strip's rows arrive in address order.
template <class Type>
LATHE_INLINE ChunkSource find_chunk(const Strips& strips, size_t all_columns, size_t strip,
                                    size_t column, size_t columns, size_t tokens,
                                    std::byte* buffer) {
  const auto bytes = [](size_t weights) {
    return weights / Type::kLayout.weights * Type::kLayout.bytes;
  };
  const size_t strip_bytes = bytes(all_columns) * kStripRows;
  const std::byte* start = strips.data + strip * strip_bytes;
  const std::byte* packed = start + bytes(column) * kStripRows;
  if (strips.is_packed) {
    const size_t offset = packed - start;
    return {packed, later_weights(strips, strip_bytes, strip, offset, kChunkBytes<Type>, tokens),
            kChunkBytes<Type>};
  }
  pack_columns<Type>(start + bytes(column), bytes(all_columns), bytes(columns), buffer,
                     packed + strip_bytes);
  return {buffer, packed + strip_bytes + bytes(columns) * kStripRows / 2, kChunkBytes<Type> / 2};
}

}  // namespace lathe::kernels::LATHE_ISA
