#include "convert/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/integer_tables.h"

namespace lathe::convert {
namespace {

constexpr size_t kPieceWeights = size_t{1} << 14;  // as floats, they stay in the cache
constexpr size_t kPiecesPerThread = 128;           // between two writes

void require_encodable(const SourceTensor& tensor, std::span<const float> weights, BlockType type) {
  const size_t at = find_unencodable(type, weights);
  if (at == weights.size()) return;
  const std::string subject = tensor.subject();
  if (std::isfinite(weights[at])) {
    fail("{} holds {}, which is too large for {}; use --type bf16 or f32", subject, weights[at],
         block_info(type).name);
  }
  fail("{} holds {}; the model is damaged, so fetch or save it again", subject,
       std::isnan(weights[at]) ? "NaN" : "infinity");
}

void encode_integers(std::span<const float> values, std::span<std::byte> out) {
  for (size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<int32_t>(std::clamp(values[i], -0x1p30F, 0x1p30F));
    std::memcpy(&out[i * sizeof value], &value, sizeof value);
  }
}

}  // namespace

void stream_tensor(ThreadPool& pool, const SourceTensor& tensor, BlockType type,
                   const Emphasis& emphasis, const ByteSink& sink) {
  const size_t columns = tensor.columns();
  const size_t stride = row_bytes(type, columns);
  const size_t piece_rows = divide_up(kPieceWeights, columns);
  const size_t batch_rows = std::min(piece_rows * kPiecesPerThread * pool.threads(), tensor.rows());
  // Quantising blocks again could only add to their error.
  const bool copies = tensor.copy && tensor.origin->type == type;
  std::vector<std::byte> batch(batch_rows * stride);
  std::vector<std::vector<float>> scratch(pool.threads());

  for (size_t first = 0; first < tensor.rows(); first += batch_rows) {
    const size_t rows = std::min(batch_rows, tensor.rows() - first);
    pool.for_each(divide_up(rows, piece_rows), [&](size_t piece, size_t thread) {
      const size_t row = piece * piece_rows;
      const size_t count = std::min(piece_rows, rows - row);
      std::vector<float>& weights = scratch[thread];
      weights.resize(count * columns);
      tensor.read(first + row, weights);
      require_encodable(tensor, weights, copies || is_integer(type) ? BlockType::F32 : type);
      const std::span<std::byte> blocks = std::span(batch).subspan(row * stride, count * stride);
      if (copies) {
        tensor.copy(first + row, blocks);
      } else if (is_integer(type)) {
        encode_integers(weights, blocks);
      } else {
        encode_blocks(type, weights, emphasis, blocks);
      }
    });
    sink(std::span(batch).first(rows * stride));
  }
}

void require_finite(ThreadPool& pool, const SourceTensor& tensor) {
  stream_tensor(pool, tensor, BlockType::F32, {}, [](std::span<const std::byte> /*bytes*/) {});
}

}  // namespace lathe::convert
