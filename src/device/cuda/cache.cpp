#include "device/cuda/cache.h"

#include "base/error.h"

namespace lathe::cuda {

// Zeros keep what another program left on the card out of saved pages.
CardCache::CardCache(Card& card, const CacheLayout& layout, size_t loops,
                     std::span<const size_t> pages)
    : PagedCache(layout, loops, pages), card_(card) {
  for (size_t region = 0; region < regions(); ++region) {
    place_region(region, memory_.emplace_back(card.allocate(region_bytes(region))).get());
    card.clear(memory_.back().get(), region_bytes(region));
  }
}

void CardCache::bind(std::span<const PassSequence> sequences) {
  PagedCache::bind(sequences);
  card_.upload(card_.reserve<std::byte*>(tables_, parts().size()), parts().data(),
               parts().size_bytes());
}

void CardCache::copy(const PageCopy& copy) {
  if (copy.from == copy.to) return;
  card_.copy(address({copy.group, copy.to}), address({copy.group, copy.from}),
             copy.loops * layout().loop_bytes(copy.group));
}

std::vector<std::byte> CardCache::read(const PageSlice& slice) const {
  std::vector<std::byte> bytes(layout().bytes_of(slice));
  std::byte* out = bytes.data();
  for (const std::span<std::byte> part : parts_of(slice)) {
    card_.download(out, part.data(), part.size());
    out += part.size();
  }
  return bytes;
}

void CardCache::write(const PageSlice& slice, std::span<const std::byte> bytes) {
  for (const std::span<std::byte> part : parts_of(slice)) {
    card_.upload(part.data(), bytes.data(), part.size());
    bytes = bytes.subspan(part.size());
  }
}

std::vector<Location> CardCache::locate(size_t group, std::span<const Row> rows) const {
  std::vector<Location> locations;
  locations.reserve(rows.size());
  for (const Row& row : rows) {
    const Table table = table_of(group, row);
    locations.push_back({contents_of<std::byte*>(tables_.memory) + table.first,
                         static_cast<uint32_t>(table.pages), row.position});
  }
  return locations;
}

CardCache::PassWalks CardCache::walk(const State& state, std::span<const Row> rows,
                                     Rows inputs) const {
  PassWalks all;
  uint32_t most_steps = 1;
  bool has_drafts = false;
  for (uint32_t first = 0, end = 0; first < rows.size(); first = end) {
    while (end < rows.size() && rows[end].sequence == rows[first].sequence) ++end;
    const StatePath& path = path_of(rows[first].sequence);
    const uint32_t steps = path.replayed + end - first;
    const uint32_t drafts = steps - std::min(steps, path.stops.back().steps);
    if (std::max(drafts, path.replayed) > kMostLoggedRows)
      fail("a slot logs no more than {} drafts", kMostLoggedRows);
    all.walks.push_back({path.from == kNoPage ? nullptr : slot(path.from), path.replayed, steps,
                         first, rows[first].position - path.replayed,
                         static_cast<uint32_t>(all.stops.size()),
                         static_cast<uint32_t>(path.stops.size())});
    for (const StatePath::Stop& stop : path.stops)
      all.stops.push_back({slot(stop.slot), stop.steps});
    most_steps = std::max(most_steps, steps);
    has_drafts |= drafts > 0;
  }
  all.on_card = {card_.table(all.walks),
                 card_.table(all.stops),
                 static_cast<uint32_t>(all.walks.size()),
                 most_steps,
                 state.offset,
                 layout().state_bytes() / sizeof(float) + state.log_offset,
                 layout().logged_floats(),
                 view_of(inputs.columns(0, state.input_floats))};
  if (has_drafts) card_.launch(LogDrafts{all.on_card});
  return all;
}

}  // namespace lathe::cuda
