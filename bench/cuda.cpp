// Times a card's products for each block type, and its attention, on random data:
//
//   cuda_bench [CARD [TYPE...]]
#include <fmt/format.h>

#include <chrono>
#include <numeric>

#include "base/strings.h"
#include "device/cuda/cards.h"
#include "device/trials/rig.h"
#include "formats/ternary_tensor.h"

namespace {

using namespace lathe;

// The seconds that `launch` takes the card, after a first run.
template <class Launch>
double seconds_on_card(Device& device, const Launch& launch) {
  constexpr size_t kRounds = 5;
  launch();
  device.download({});
  const auto start = std::chrono::steady_clock::now();
  for (size_t round = 0; round < kRounds; ++round) launch();
  device.download({});
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kRounds;
}

// There are enough copies to defeat the card's cache. The time includes rounding the inputs.
void time_card_products(Device& device, const cuda::CardInfo& card, const BlockInfo& type,
                        size_t side) {
  Rig rig(device, 0);
  const Tensor& matrix = rig.tensor(type.type, side, side);
  std::vector<std::unique_ptr<Linear>> copies(divide_up(side * side * 24, matrix.bytes));
  for (auto& copy : copies) copy = device.load_linear({{&matrix}}, {});
  fmt::print("| {:8} |", type.name);
  for (const size_t rows : {1, 4, 16, 512}) {
    const Rows input = rig.packed(rows, side);
    const Rows out = rig.packed(rows, side);
    const double seconds = seconds_on_card(device,
                                           [&] {
                                             for (const auto& copy : copies)
                                               device.project({input}, {{*copy, out}});
                                           }) /
                           copies.size();
    if (rows <= 16) {
      fmt::print(" {:6.1f}% |", 100 * matrix.bytes / seconds / card.bytes_per_second);
    } else {
      fmt::print(" {:8.3g} |\n", 1e-12 * rows * side * side / seconds);
    }
  }
}

void time_card_attention(Device& device, const cuda::CardInfo& card, uint32_t positions) {
  constexpr AttentionShape kShape{32, 8, 128};
  Rig rig(device, 0);
  CacheLayout layout;
  const StreamShape stream{kShape.kv_heads * cached_bytes(CacheType::kF16, kShape.head_size)};
  const CachedHeads cached{kShape, layout.add(stream), layout.add(stream)};
  std::vector<PageId> pages(positions / kPagePositions);
  std::iota(pages.begin(), pages.end(), 0);
  const auto cache = device.new_cache(layout, 1, std::array{pages.size()}, /*will_fill=*/true);
  cache->bind(std::array{PassSequence{{pages}, {}}});
  for (const uint32_t count : {1U, positions / 128}) {
    std::vector<Row> rows;
    for (uint32_t position = positions - count; position < positions; ++position)
      rows.push_back({0, position});
    const Rows queries = rig.packed(count, kShape.query_width());
    const double seconds = seconds_on_card(device, [&] {
      device.attend(cached, {*cache, rows}, {0.1F}, queries, queries);
    });
    fmt::print(
        "Attention of {} rows to {} positions: {:.1f}% of the bandwidth, {:.3g} T multiply-adds a "
        "second\n",
        count, positions, 200.0 * positions * stream.bytes / seconds / card.bytes_per_second,
        2e-12 * count * positions * kShape.query_width() / seconds);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  cuda::count_cards();
  const cuda::CardInfo card = cuda::describe_card(argc > 1 ? std::stoul(argv[1]) : 0);
  const std::vector<std::string> wanted(argv + std::min(argc, 2), argv + argc);
  // An emulated card only shows that this runs.
  const bool is_slow = card.bytes_per_second < 1e10;
  Compute host(kernels::select(""), 4);
  const std::unique_ptr<Device> device = cuda::open_card(card, host);
  fmt::print(
      "{} at {:.0f} GB/s. Shares of that for a few rows, and T multiply-adds a second for many:\n\n"
      "| type     |   1 row |  4 rows | 16 rows | 512 rows |\n|---|--:|--:|--:|--:|\n",
      card.model, card.bytes_per_second / 1e9);
  std::vector types(block_types().begin(), block_types().end());
  types.push_back(block_info(kI2sType));
  for (const BlockInfo& type : types) {
    if (wanted.empty() || is_among(type.name, wanted))
      time_card_products(*device, card, type, is_slow ? 256 : 4096);
  }
  fmt::print("\n");
  time_card_attention(*device, card, is_slow ? 256 : 65536);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
