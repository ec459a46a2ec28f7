#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "device/cuda/module/driver.h"
#include "device/device.h"

namespace lathe::cuda {

// Memory of a card, or pinned for it. The card must outlive it.
struct MemoryReturn {
  void operator()(std::byte* memory) const;

  Connection* connection = nullptr;
  bool is_pinned = false;
};
using Memory = std::unique_ptr<std::byte, MemoryReturn>;

// Working memory, which holds anything at first and whenever it has had to grow.
struct Area {
  Memory memory;
  size_t bytes = 0;
};

// A connection to a card. Any error of the card throws `DeviceLost`, and so does every later call.
class Card {
 public:
  Card(Driver& driver, const CardInfo& info);

  const std::string& name() const { return name_; }
  // Any thread may call it.
  void check() const;

  // These throw a plain `Error` if there is too little memory.
  Memory allocate(size_t bytes);
  Memory allocate_pinned(size_t bytes);
  template <class Element>
  Element* reserve(Area& area, size_t count) {
    return reinterpret_cast<Element*>(reserve_bytes(area, count * sizeof(Element)));
  }
  Rows reserve_rows(Area& area, size_t count, size_t width) {
    return {Address{reinterpret_cast<uintptr_t>(reserve<float>(area, count * width))}, count,
            width};
  }
  // A lasting copy; null if there are no values.
  template <class Element>
  Memory keep(const std::vector<Element>& values) {
    Memory memory = allocate(values.size() * sizeof(Element));
    upload(memory.get(), values.data(), values.size() * sizeof(Element));
    return memory;
  }
  // A copy for the next few launches. Layers repeat each other's tables, which are then sent once.
  template <class Element>
  const Element* table(const std::vector<Element>& values) {
    return reinterpret_cast<const Element*>(table_of(std::as_bytes(std::span(values))));
  }

  // See `Connection`.
  void upload(void* to, const void* from, size_t bytes, Queue queue = Queue::kWork);
  void download(void* to, const void* from, size_t bytes);
  void copy(void* to, const void* from, size_t bytes);
  void clear(void* memory, size_t bytes);
  void launch(const Operation& operation);
  void mark(Queue queue, size_t mark);
  void hold_until(Queue queue, size_t mark);
  void wait_for(size_t mark);

  // For rows that may have gaps between them.
  void upload(const float* values, Rows to);
  void download(Rows rows, float* out);

 private:
  struct Table {
    std::vector<std::byte> contents;
    Area area;
    size_t last_use = 0;
  };

  template <class Call>
  auto guarded(const Call& call);
  std::byte* reserve_bytes(Area& area, size_t bytes);
  const std::byte* table_of(std::span<const std::byte> contents);

  std::string name_;
  mutable std::mutex failure_mutex_;
  std::string failure_;
  std::unique_ptr<Connection> connection_;
  std::array<Table, 32> tables_;
  size_t table_uses_ = 0;
  Area gapless_;
};

template <class Element>
const Element* contents_of(const Memory& memory) {
  return reinterpret_cast<const Element*>(memory.get());
}

// Its data is null if the rows hold nothing.
inline View view_of(Rows rows) {
  const bool is_empty = rows.count * rows.width == 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address is a pointer to the card's memory
  return {is_empty ? nullptr : reinterpret_cast<float*>(rows.address),
          static_cast<uint32_t>(rows.count), static_cast<uint32_t>(rows.width), rows.stride};
}

}  // namespace lathe::cuda
