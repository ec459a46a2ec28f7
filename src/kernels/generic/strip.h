#pragma once

// Packing transposes a strip's blocks field by field: what lay at byte `offset` of each row's block
// lies at `offset * kStripRows`, one row after another. A field is a 16-bit scale or a 32-bit word.
// A word of codes holds four neighbouring weights, which is what a dot-product instruction takes.
namespace lathe::kernels::LATHE_ISA {

struct Layout {
  size_t weights;
  size_t bytes;
  size_t shorts_begin = 0;  // the fields in this range of bytes have 16 bits
  size_t shorts_end = 0;
  size_t bit_plane = 0;  // if not 0, a word with one bit per weight, which packing reorders
};

// Moves the bit of weight 4 * step + i to bit `step` of byte i, beside that weight's other bits.
inline uint32_t regroup_bit_plane(uint32_t bits) {
  uint32_t regrouped = 0;
  for (uint32_t step = 0; step < 8; ++step) {
    regrouped |= ((((bits >> 4 * step) & 0xF) * 0x00204081) & 0x01010101) << step;
  }
  return regrouped;
}

template <class Field, bool kBitPlane = false>
LATHE_INLINE void pack_field(const std::byte* first_row, size_t row_bytes, std::byte* out) {
  for (size_t row = 0; row < kStripRows; ++row) {
    auto field = load<Field>(first_row + row * row_bytes);
    if constexpr (kBitPlane) field = regroup_bit_plane(field);
    store(out + row * sizeof field, field);
  }
}

inline void pack_strip(const Layout& layout, const std::byte* rows, size_t row_bytes,
                       std::byte* strip) {
  for (size_t block = 0; block < row_bytes; block += layout.bytes) {
    for (size_t offset = 0; offset < layout.bytes;) {
      const std::byte* field = rows + block + offset;
      std::byte* out = strip + (block + offset) * kStripRows;
      const bool is_short = offset >= layout.shorts_begin && offset < layout.shorts_end;
      if (is_short) {
        pack_field<uint16_t>(field, row_bytes, out);
      } else if (offset != 0 && offset == layout.bit_plane) {
        pack_field<uint32_t, true>(field, row_bytes, out);
      } else {
        pack_field<uint32_t>(field, row_bytes, out);
      }
      offset += is_short ? 2 : 4;
    }
  }
}

template <class Type>
void pack(const std::byte* rows, size_t row_bytes, std::byte* strip) {
  pack_strip(Type::kLayout, rows, row_bytes, strip);
}

// One vector of rows of a packed block, read by the offsets that the file's block has.
struct Block {
  const std::byte* data;
  size_t vector;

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
  // `width` bits from position `from` of each byte of a word, moved to position `to`.
  LATHE_INLINE Words byte_bits(size_t offset, uint32_t from, uint32_t width,
                               uint32_t to = 0) const {
    return ((word(offset) >> from) << to) & (((1U << width) - 1) * 0x01010101 << to);
  }
};

// A block is not read in address order, which defeats the hardware's prefetcher: without this,
// decoding reaches 40% of the read bandwidth on Zen 5. The distance must cover the largest block
// and the memory's latency; 4.5 KiB gave 80%, and 9 to 20 KiB all of it.
constexpr size_t kPrefetchDistance = 12288;

LATHE_INLINE void prefetch_lines(const std::byte* first, size_t bytes) {
  LATHE_UNROLL
  for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(first + line);
}

}  // namespace lathe::kernels::LATHE_ISA
