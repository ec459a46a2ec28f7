#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/cpu/largest.h"
#include "device/stream_mixing.h"
#include "device/trials/rig.h"

namespace lathe {
namespace {

void try_arithmetic(Rig& rig) {
  Device& device = rig.device;
  const size_t width = rig.among({70, 1, 600});
  const Rows rows = rig.rows(4, width);
  const Rows others = rig.rows(4, width);
  device.add(others, rows);
  device.multiply(others, rows);
  device.multiply(others.repeated(4), rows);
  device.scale(rows, rig.values(4));
  device.copy(rows.slice(0, 1), others.slice(1, 1));
  device.clear(others.slice(3, 1));
  device.add_rows(others, std::array{RowMove{0, 2, 0.3F}, RowMove{1, 2, -2}}, rows);
  device.copy_rows(rows, std::array{RowMove{1, 0}, RowMove{2, 1}}, rows);
  device.copy_rows(others, std::array{RowMove{3, 2}, RowMove{1, 3}}, rows);
  device.gelu(Gelu::kTanh, rows);
  device.upload(rig.values(2 * width), others.slice(0, 2));
  rig.keep(rows);
  rig.keep(others);
}

void try_gates(Rig& rig) {
  Device& device = rig.device;
  const size_t heads = rig.among({3, 1, 300});
  const Rows rows = rig.rows(2, 300);
  const Rows out = rig.rows(2, 1);
  device.gelu(Gelu::kExact, rows);
  device.soft_cap(rows, 0.7F);
  device.limit_heads(rows, rows.width / heads, 0.5F);
  device.gate_heads(rows, rig.rows(2, heads));
  const Rows others = rig.rows(2, 300);
  device.clamp(rows.slice(1, 1), -0.02F, 0.1F, others.slice(0, 1));
  device.blend_heads(rows, others, rig.rows(2, heads));
  device.gate(rows, rig.rows(1, 300), 0.2F, out);
  rig.keep(rows);
  rig.keep(out);
}

void try_norms(Rig& rig) {
  for (const bool has_bias : {false, true}) {
    const Rows rows = rig.rows(2, rig.among({70, 3, 3000}));
    rig.device.normalize(rig.norm(rows.width, has_bias), rows, rows);
    rig.keep(rows);
  }
}

void try_rope(Rig& rig) {
  const size_t pairs = rig.among({8, 1, 40});
  const size_t first = rig.among({6, 0});
  std::vector<uint32_t> positions(rig.flag() ? 2 * pairs : 2);
  std::iota(positions.begin(), positions.end(), 3);
  positions.back() = rig.among<uint32_t>({500'000, 0});
  const Rows angles = rig.rows(2, 2 * pairs);
  rig.device.rope_angles(rig.packed(1, pairs), 1.2F, positions, angles);
  const size_t size = first + 2 * pairs + rig.among({2, 0});
  const Rows heads = rig.rows(2, 3 * size);
  const Norm* norm = rig.flag() ? &rig.norm(rig.among({first + 2, size}), rig.flag()) : nullptr;
  rig.device.rotate(heads, {size, norm, first, rig.flag()}, angles);
  rig.keep(heads);
  rig.device.rotate(heads, {size, nullptr, first, rig.flag(), /*undoes=*/true}, angles);
  rig.keep(heads);
}

// Few values, so that many tie.
void try_largest(Rig& rig) {
  const size_t width = rig.among({9000, 300, 150'000});
  const size_t wanted = rig.among({40, 1, 255});
  std::vector<float> values = rig.values(2 * width);
  for (float& value : values) value = std::round(value * 999);
  Scratch<float> spare;
  const HostRows found = rig.device.view(rig.holding(values, width), spare, wanted);
  for (size_t row = 0; row < found.count; ++row) {
    const std::vector<uint32_t> best = indices_of_largest(found.span(row), wanted);
    rig.keep({best.begin(), best.end()});
  }
}

void try_streams(Rig& rig) {
  StreamMixing& mixing = rig.device.stream_mixing();
  const size_t count = rig.among({4, 2, 16});
  const size_t width = rig.among({40, 300});
  const Rows streams = rig.rows(2, count * width);
  const Rows mixed = rig.rows(2, width);
  const Rows shares = rig.rows(2, count);
  const Rows logits = rig.rows(2, count * (count + 2));
  const auto up = rig.device.load_linear({{&rig.tensor(BlockType::F32, streams.width, 6)}}, {});
  mixing.normalize(streams, rig.rows(count, width), 1e-5F, streams);
  mixing.mix_gated(streams, *up, rig.rows(2, 6), shares, mixed);
  mixing.spread(mixed, shares, streams);
  mixing.mix_balanced(streams, 1e-5F, rig.rows(2, logits.width), {rig.among({3, 1, 20}), 1e-6F},
                      logits, mixed);
  mixing.spread(mixed, logits.columns(count, logits.width - count), streams);
  rig.keep(streams);
  mixing.mix_by_query(streams, rig.rows(1, width), mixed);
  rig.keep(mixed);
  mixing.gate_by_agreement(streams, rig.rows(2, streams.width), mixed);
  rig.keep(streams);
}

}  // namespace

void add_row_trials(std::vector<Trial>& trials) {
  trials.insert(trials.end(), {{"arithmetic on rows", true, try_arithmetic},
                               {"gates", false, try_gates},
                               {"norms", false, try_norms},
                               {"RoPE", false, try_rope},
                               {"the largest logits", true, try_largest},
                               {"residual streams", false, try_streams}});
}

}  // namespace lathe
