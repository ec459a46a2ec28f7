#include "formats/ternary_tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/half.h"
#include "formats/ternary.h"

namespace lathe {
namespace {

// Sixteen bytes that each hold a code at one shift. Every container is made of these.
struct CodeRun {
  const std::byte* bytes;
  size_t shift;
};

void merge_runs(const std::array<CodeRun, 4>& runs, std::byte* group) {
  for (size_t at = 0; at < kTritGroupBytes; at += sizeof(uint64_t)) {
    uint64_t merged = 0;
    for (size_t i = 0; i < runs.size(); ++i) {
      uint64_t word = 0;
      std::memcpy(&word, runs[i].bytes + at, sizeof word);
      merged |= (word >> runs[i].shift & 0x0303030303030303) << (2 * i);
    }
    std::memcpy(group + at, &merged, sizeof merged);
  }
}

// For a group that lies in two fields of 32 bytes.
void merge_fields(const std::byte* bytes, size_t first, size_t second, std::byte* group) {
  merge_runs({{{bytes, first}, {bytes + 16, first}, {bytes, second}, {bytes + 16, second}}}, group);
}

void merge_one_field(const std::byte* bytes, size_t shift, std::byte* group) {
  merge_runs({{{bytes, shift}, {bytes + 16, shift}, {bytes + 32, shift}, {bytes + 48, shift}}},
             group);
}

// A row may begin or end in the middle of a block. High bits come first.
void read_i2s_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows) {
  constexpr size_t kBlockBytes = kI2sBlock / 4;
  const size_t first = first_row * tensor.columns() / kTritGroup;
  const size_t count = rows.size() / kTritGroupBytes;
  std::vector<std::byte> stored(divide_up(first % 2 + count, 2) * kBlockBytes);
  tensor.file->read(tensor.offset + first / 2 * kBlockBytes, stored);
  for (size_t i = 0; i < count; ++i) {
    const size_t group = first % 2 + i;
    const size_t shift = group % 2 == 0 ? 6 : 2;
    merge_fields(&stored[group / 2 * kBlockBytes], shift, shift - 2, &rows[i * kTritGroupBytes]);
  }
}

// Each quarter of the rows has one field of every byte.
void read_packed_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows) {
  const size_t columns = tensor.columns();
  const size_t quarter = tensor.rows() / 4;
  std::vector<std::byte> stored;
  for (size_t row = first_row; !rows.empty();) {
    const size_t count = std::min(rows.size() * 4 / columns, quarter - row % quarter);
    stored.resize(count * columns);
    tensor.file->read(tensor.offset + row % quarter * columns, stored);
    for (size_t at = 0; at < stored.size(); at += kTritGroup) {
      merge_one_field(&stored[at], row / quarter * 2, &rows[at / 4]);
    }
    rows = rows.subspan(stored.size() / 4);
    row += count;
  }
}

void regroup_tq2(const std::byte* block, std::byte* groups) {
  for (size_t i = 0; i < 4; ++i) {
    merge_fields(block + i / 2 * 32, i % 2 * 4, i % 2 * 4 + 2, groups + i * kTritGroupBytes);
  }
}

// In TQ1_0, digit n of a run's byte m is the run's weight m + n * bytes.
struct DigitRun {
  size_t bytes;
  size_t digits;
};
constexpr std::array<DigitRun, 3> kDigitRuns{{{32, 5}, {16, 5}, {4, 4}}};

// A byte is a fraction of 256, so multiplying it by three carries out its first digit.
void regroup_tq1(const std::byte* block, std::byte* groups) {
  std::array<std::byte, kTritBlock> codes;
  std::byte* next = codes.data();
  for (const DigitRun& run : kDigitRuns) {
    for (size_t digit = 0, power = 1; digit < run.digits; ++digit, power *= 3) {
      for (size_t m = 0; m < run.bytes; ++m) {
        const auto rest = static_cast<uint8_t>(std::to_integer<uint8_t>(block[m]) * power);
        *next++ = static_cast<std::byte>(rest * 3 >> 8);
      }
    }
    block += run.bytes;
  }
  for (size_t at = 0; at < kTritBlock; at += kTritGroup) {
    merge_one_field(&codes[at], 0, groups + at / 4);
  }
}

void read_tq_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows) {
  const size_t block_bytes = block_info(tensor.type).bytes;
  const size_t count = rows.size() / kTritBlockBytes;
  std::vector<std::byte> stored(count * block_bytes);
  tensor.read_rows(first_row, stored);
  for (size_t i = 0; i < count; ++i) {
    const std::byte* from = &stored[i * block_bytes];
    std::byte* to = &rows[i * kTritBlockBytes];
    (tensor.type == BlockType::TQ1_0 ? regroup_tq1 : regroup_tq2)(from, to);
    std::memcpy(to + kTritBlock / 4, from + block_bytes - sizeof(uint16_t), sizeof(uint16_t));
  }
}

// 128 trits as four fields of 32 bytes.
template <bool HighBitsFirst>
void encode_fields(const int8_t* trits, std::byte* bytes) {
  for (size_t m = 0; m < 32; ++m) {
    int byte = 0;
    for (size_t i = 0; i < 4; ++i)
      byte |= (trits[32 * i + m] + 1) << 2 * (HighBitsFirst ? 3 - i : i);
    bytes[m] = static_cast<std::byte>(byte);
  }
}

void encode_digits(const int8_t* trits, std::byte* bytes) {
  for (const DigitRun& run : kDigitRuns) {
    for (size_t m = 0; m < run.bytes; ++m) {
      size_t value = 0;
      for (size_t digit = 0; digit < 5; ++digit) {
        value = value * 3 + (digit < run.digits ? trits[digit * run.bytes + m] + 1 : 0);
      }
      *bytes++ = static_cast<std::byte>(divide_up(value * 256, 243));
    }
    trits += run.bytes * run.digits;
  }
}

// Sums in lanes, which vectorises without reordering anything.
double magnitude_sum(std::span<const float> weights) {
  std::array<float, 16> lanes{};
  const size_t whole = weights.size() / lanes.size() * lanes.size();
  for (size_t at = 0; at < whole; at += lanes.size()) {
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] += std::abs(weights.data()[at + i]);
  }
  for (size_t at = whole; at < weights.size(); ++at) lanes[0] += std::abs(weights[at]);
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

}  // namespace

size_t trit_row_bytes(BlockType type, size_t columns) {
  return has_matrix_scale(type) ? columns / 4 : columns / kTritBlock * kTritBlockBytes;
}

void read_trit_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows) {
  const size_t stride = trit_row_bytes(tensor.type, tensor.columns());
  if (!is_ternary(tensor.type) || stride == 0 || rows.size() % stride != 0 ||
      first_row > tensor.rows() || rows.size() / stride > tensor.rows() - first_row) {
    fail("{}: cannot read {} bytes of trits from row {} of tensor '{}'",
         tensor.file->path().string(), rows.size(), first_row, tensor.name);
  }
  if (tensor.type == kI2sType) return read_i2s_rows(tensor, first_row, rows);
  if (tensor.type == kPackedType) return read_packed_rows(tensor, first_row, rows);
  read_tq_rows(tensor, first_row, rows);
}

void decode_trit_rows(const Tensor& tensor, size_t first_row, std::span<float> rows) {
  std::vector<std::byte> groups(rows.size() / 4);
  read_trit_rows(tensor, first_row, groups);
  std::vector<int8_t> trits(rows.size());
  unpack_trits(groups, trits);
  std::transform(trits.begin(), trits.end(), rows.begin(),
                 [scale = tensor.scale](int8_t trit) { return scale * static_cast<float>(trit); });
}

void encode_trits(BlockType type, std::span<const int8_t> trits, std::span<const float> scales,
                  std::span<std::byte> blocks) {
  if (type == kI2sType) {
    for (size_t at = 0; at < trits.size(); at += kI2sBlock) {
      encode_fields<true>(&trits[at], &blocks[at / 4]);
    }
    return;
  }
  const size_t block_bytes = block_info(type).bytes;
  for (size_t i = 0; i < trits.size() / kTritBlock; ++i) {
    const int8_t* from = &trits[i * kTritBlock];
    std::byte* to = &blocks[i * block_bytes];
    if (type == BlockType::TQ1_0) {
      encode_digits(from, to);
    } else {
      encode_fields<false>(from, to);
      encode_fields<false>(from + 128, to + 32);
    }
    const uint16_t half = float_to_half(scales[i]);
    std::memcpy(to + block_bytes - sizeof half, &half, sizeof half);
  }
}

float master_scale(ThreadPool& pool, const Tensor& masters) {
  constexpr size_t kPieceRows = 16;
  const size_t rows = masters.rows();
  std::vector<double> sums(rows);  // by row, so that the total does not depend on the threads
  pool.for_ranges(divide_up(rows, kPieceRows), [&](size_t begin, size_t end, size_t /*thread*/) {
    const size_t columns = masters.columns();
    std::vector<float> weights;
    for (size_t first = begin * kPieceRows; first < end * kPieceRows; first += kPieceRows) {
      const size_t count = std::min(kPieceRows, rows - first);
      weights.resize(count * columns);
      masters.decode_rows(first, weights);
      for (size_t row = 0; row < count; ++row) {
        sums[first + row] = magnitude_sum(std::span(weights).subspan(row * columns, columns));
      }
    }
  });
  const double mean = std::accumulate(sums.begin(), sums.end(), 0.0) / (rows * masters.columns());
  if (!std::isfinite(mean)) {
    fail("{}: tensor {} holds NaN or infinity; the model is damaged, so fetch or save it again",
         masters.file->path().string(), masters.name);
  }
  return std::max(static_cast<float>(mean), 1e-5F);
}

void round_to_trits(std::span<const float> weights, float scale, std::span<int8_t> trits) {
  // Training multiplies by the inverse, and a division could settle a near tie the other way.
  const float inverse = 1 / scale;
  const float* from = weights.data();
  int8_t* to = trits.data();
  for (size_t i = 0, count = weights.size(); i < count; ++i) {
    const float ratio = from[i] * inverse;
    to[i] = static_cast<int8_t>(static_cast<int>(ratio > 0.5F) - static_cast<int>(ratio < -0.5F));
  }
}

}  // namespace lathe
