#include "engine/whole_pages.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace lathe {

WholePages::WholePages(PagedCache& own, LaterRanks* later)
    : own_(own), later_(later), loop_bytes_(own.loop_bytes()) {
  if (later == nullptr) return;
  loop_bytes_ = std::accumulate(later->loop_bytes().begin(), later->loop_bytes().end(), size_t{0});
}

// A whole page goes loop by loop, and what the ranks hold goes rank by rank. Calls
// `move(offset by loop, offset by rank, bytes)` for each rank's part of each loop.
template <class Move>
void WholePages::for_each_part(size_t loops, const Move& move) const {
  size_t start = 0;
  for (const size_t bytes : later_->loop_bytes()) {
    for (size_t loop = 0; loop < loops; ++loop) {
      move(loop * loop_bytes_ + start, start * loops + loop * bytes, bytes);
    }
    start += bytes;
  }
}

void WholePages::copy(std::span<const PageCopy> copies) {
  own_.copy(copies);
  if (later_ != nullptr && !copies.empty()) later_->copy_pages(copies);
}

void WholePages::write(PageId page, std::span<const std::byte> state) {
  const size_t loops = state.size() / loop_bytes_;
  const std::span<std::byte> own = own_.contents(page, loops);
  if (later_ == nullptr) {
    std::copy(state.begin(), state.end(), own.begin());
    return;
  }
  std::vector<std::byte> parts(state.size());
  for_each_part(loops, [&](size_t by_loop, size_t by_rank, size_t bytes) {
    std::copy_n(&state[by_loop], bytes, &parts[by_rank]);
  });
  std::copy_n(parts.begin(), own.size(), own.begin());
  later_->write_page(page, loops, std::span(parts).subspan(own.size()));
}

void WholePages::request(PageId page, size_t loops) {
  if (later_ != nullptr) later_->request_page(page, loops);
  const std::span<const std::byte> own = own_.contents(page, loops);
  requested_.emplace_back(own.begin(), own.end());
}

std::optional<std::vector<std::byte>> WholePages::take(bool waits) {
  if (later_ != nullptr && !later_->has_page(waits)) return std::nullopt;
  std::vector<std::byte> parts = std::move(requested_.front());
  requested_.pop_front();
  if (later_ == nullptr) return parts;

  const size_t loops = parts.size() / own_.loop_bytes();
  parts.resize(loops * loop_bytes_);
  later_->take_page(std::span(parts).subspan(loops * own_.loop_bytes()));
  std::vector<std::byte> state(parts.size());
  for_each_part(loops, [&](size_t by_loop, size_t by_rank, size_t bytes) {
    std::copy_n(&parts[by_rank], bytes, &state[by_loop]);
  });
  return state;
}

}  // namespace lathe
