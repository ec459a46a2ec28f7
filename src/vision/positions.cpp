#include "vision/positions.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace lathe::vision {
namespace {

struct TableTap {
  size_t index;
  float weight;
};

using TableTaps = std::array<TableTap, 4>;

// PyTorch's bicubic, which unlike Pillow's has a = -0.75, repeats the edges and never widens.
TableTaps bicubic_taps(size_t index, size_t count, size_t table_size) {
  constexpr double kA = -0.75;
  const double centre = (index + 0.5) * table_size / count - 0.5;
  TableTaps taps{};
  for (size_t i = 0; i < taps.size(); ++i) {
    const double source = std::floor(centre) - 1 + i;
    const double x = std::abs(source - centre);
    const double weight =
        x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * kA;
    taps[i] = {static_cast<size_t>(std::clamp(source, 0.0, table_size - 1.0)),
               static_cast<float>(weight)};
  }
  return taps;
}

// The first and last patches fall on the table's ends.
TableTaps aligned_bilinear_taps(size_t index, size_t count, size_t table_size) {
  const double centre = index * (table_size - 1.0) / std::max<size_t>(count - 1, 1);
  const auto below = static_cast<size_t>(centre);
  const auto beyond = static_cast<float>(centre - below);
  return {{{below, 1 - beyond}, {std::min(below + 1, table_size - 1), beyond}}};
}

}  // namespace

void PatchPositions::add_learned(Device& device, const Image& tile, std::span<const Cell> cells,
                                 Rows out) const {
  if (table_.rows.count == 0) return;
  const auto table_taps =
      shape_.resampling == Resampling::kBicubic ? bicubic_taps : aligned_bilinear_taps;
  std::vector<RowMove> taps;
  for (uint32_t patch = 0; patch < cells.size(); ++patch) {
    const Cell cell = cells[patch];
    if (shape_.resampling == Resampling::kByAxis) {
      taps.push_back({static_cast<uint32_t>(cell.column), patch});
      taps.push_back({static_cast<uint32_t>(shape_.table_columns + cell.row), patch});
      continue;
    }
    const auto across = table_taps(cell.column, tile.width / shape_.patch, shape_.table_columns);
    for (const TableTap row : table_taps(cell.row, tile.height / shape_.patch, shape_.table_rows)) {
      for (const TableTap column : across) {
        // A grid of the table's own size has one tap.
        if (row.weight == 0 || column.weight == 0) continue;
        const auto entry = static_cast<uint32_t>(row.index * shape_.table_columns + column.index);
        taps.push_back({entry, patch, row.weight * column.weight});
      }
    }
  }
  device.add_rows(table_.rows, taps, out);
}

Order rotary_order(const TowerShape& shape, size_t count) {
  if (shape.rotation == Rotation::kNone || shape.rotation == Rotation::kHalves) return {};
  if (shape.rotation != Rotation::kQuarters) return Order::paired(count, shape.head_size());
  return {count, [quarter = shape.head_size() / 4](size_t index) {
            const size_t own = index / quarter % 4;
            return own == 1 ? index + quarter : own == 2 ? index - quarter : index;
          }};
}

std::vector<float> PatchPositions::angles(std::span<const Cell> cells) const {
  const size_t pairs = shape_.head_size() / 2;
  const size_t per_axis = pairs / 2;
  const bool alternates = shape_.rotation == Rotation::kAlternating;
  std::vector<float> table(cells.size() * 2 * pairs);
  for (size_t pair = 0; pair < pairs; ++pair) {
    const bool is_second = alternates ? pair % 2 == 1 : pair >= per_axis;
    const bool by_row = is_second != (shape_.rotation == Rotation::kHalves);
    const size_t rank = alternates ? pair / 2 : pair % per_axis;
    const double frequency = std::pow(shape_.rope_base, -1.0 * rank / per_axis);
    for (size_t patch = 0; patch < cells.size(); ++patch) {
      const double angle = (by_row ? cells[patch].row : cells[patch].column) * frequency;
      table[2 * patch * pairs + pair] = std::cos(angle);
      table[(2 * patch + 1) * pairs + pair] = std::sin(angle);
    }
  }
  return table;
}

}  // namespace lathe::vision
