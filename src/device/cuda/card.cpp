#include "device/cuda/card.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/units.h"

namespace lathe::cuda {

void MemoryReturn::operator()(std::byte* memory) const {
  is_pinned ? connection->free_pinned(memory) : connection->free(memory);
}

template <class Call>
auto Card::guarded(const Call& call) {
  check();
  try {
    return call();
  } catch (const std::runtime_error& error) {
    const std::lock_guard lock(failure_mutex_);
    failure_ = fmt::format(
        "{} has failed: {}; start lathe again, and if it recurs, check the card "
        "with nvidia-smi or run without --n-gpu-layers",
        name_, error.what());
    throw DeviceLost(failure_);
  }
}

Card::Card(Driver& driver, const CardInfo& info)
    : name_(fmt::format("{} ({})", info.name(), info.model)),
      connection_(guarded([&] { return driver.connect(info.index); })) {}

void Card::check() const {
  const std::lock_guard lock(failure_mutex_);
  if (!failure_.empty()) throw DeviceLost(failure_);
}

Memory Card::allocate(size_t bytes) {
  if (bytes == 0) return {};
  Memory memory(guarded([&] { return connection_->allocate(bytes); }), {connection_.get()});
  if (!memory) {
    fail(
        "{} has no room for {} more; stop what else uses the card, or lower --ctx-size or "
        "--batch-size",
        name_, format_bytes(bytes));
  }
  return memory;
}

Memory Card::allocate_pinned(size_t bytes) {
  Memory memory(guarded([&] { return connection_->allocate_pinned(bytes); }),
                {connection_.get(), true});
  if (!memory) fail("{} of RAM cannot be pinned for {}; free some", format_bytes(bytes), name_);
  return memory;
}

// Growing waits for the card, so an area takes a little more than it needs.
std::byte* Card::reserve_bytes(Area& area, size_t bytes) {
  if (bytes > area.bytes) {
    const size_t grown = round_up(bytes, std::max<size_t>(std::bit_floor(bytes) / 8, 16));
    area = {};
    area = {allocate(grown), grown};
  }
  return area.memory.get();
}

const std::byte* Card::table_of(std::span<const std::byte> contents) {
  if (contents.empty()) return nullptr;
  auto* table = std::find_if(tables_.begin(), tables_.end(), [&](const Table& each) {
    return each.contents.size() == contents.size() &&
           std::memcmp(each.contents.data(), contents.data(), contents.size()) == 0;
  });
  if (table == tables_.end()) {
    constexpr size_t kUsualBytes = 16384;
    table = std::min_element(tables_.begin(), tables_.end(), [](const Table& a, const Table& b) {
      return a.last_use < b.last_use;
    });
    table->contents.clear();
    upload(reserve_bytes(table->area, std::max(contents.size(), kUsualBytes)), contents.data(),
           contents.size());
    table->contents.assign(contents.begin(), contents.end());
  }
  table->last_use = ++table_uses_;
  return table->area.memory.get();
}

void Card::upload(void* to, const void* from, size_t bytes, Queue queue) {
  if (bytes > 0) guarded([&] { connection_->upload(queue, to, from, bytes); });
}

void Card::download(void* to, const void* from, size_t bytes) {
  guarded([&] { connection_->download(to, from, bytes); });
}

void Card::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) guarded([&] { connection_->copy(to, from, bytes); });
}

void Card::clear(void* memory, size_t bytes) {
  if (bytes > 0) guarded([&] { connection_->clear(memory, bytes); });
}

void Card::launch(const Operation& operation) {
  guarded([&] { connection_->launch(operation); });
}

void Card::mark(Queue queue, size_t mark) {
  guarded([&] { connection_->mark(queue, mark); });
}

void Card::hold_until(Queue queue, size_t mark) {
  guarded([&] { connection_->hold_until(queue, mark); });
}

void Card::wait_for(size_t mark) {
  guarded([&] { connection_->wait_for(mark); });
}

void Card::upload(const float* values, Rows to) {
  const bool has_gaps = to.count > 1 && to.stride != to.width;
  const View first = view_of(has_gaps ? reserve_rows(gapless_, to.count, to.width) : to);
  upload(first.data, values, to.count * to.width * sizeof(float));
  if (has_gaps) launch(Transform{Formula::kCopy, view_of(to), first});
}

void Card::download(Rows rows, float* out) {
  const bool has_gaps = rows.count > 1 && rows.stride != rows.width;
  const View last = view_of(has_gaps ? reserve_rows(gapless_, rows.count, rows.width) : rows);
  if (has_gaps) launch(Transform{Formula::kCopy, last, view_of(rows)});
  download(out, last.data, rows.count * rows.width * sizeof(float));
}

}  // namespace lathe::cuda
