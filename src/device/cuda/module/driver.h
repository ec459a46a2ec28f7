#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "device/cuda/module/operations.h"

// With operations.h, all that the program and its CUDA module know of each other. The module's
// functions throw `std::runtime_error`.
namespace lathe::cuda {

struct CardInfo {
  size_t index = 0;
  std::string model;
  size_t total_bytes = 0;
  size_t free_bytes = 0;
  double bytes_per_second = 0;  // of its memory, by the data sheet
  std::string problem = {};     // why it cannot be used, if it cannot

  std::string name() const { return "CUDA" + std::to_string(index); }
};

// The two run side by side. Kernels run on the first.
enum class Queue { kWork, kFeed };
constexpr size_t kMarks = 4;

// Two queues on one card. A call takes effect in its queue's order, and may return before it has.
// One thread calls at a time.
class Connection {
 public:
  virtual ~Connection() = default;

  // Fresh memory holds anything. Null if there is too little. Freeing waits for both queues.
  virtual std::byte* allocate(size_t bytes) = 0;
  virtual void free(std::byte* memory) noexcept = 0;
  // Host memory that the card can read while the host goes on.
  virtual std::byte* allocate_pinned(size_t bytes) = 0;
  virtual void free_pinned(std::byte* memory) noexcept = 0;

  // Unless `from` is pinned, it may be changed once this returns.
  virtual void upload(Queue queue, void* to, const void* from, size_t bytes) = 0;
  // Waits for the work before it, and throws if any of that failed, even for 0 bytes.
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void clear(void* memory, size_t bytes) = 0;
  virtual void launch(const Operation& operation) = 0;

  // Sets a mark, below `kMarks`, after all that is in a queue. One that was never set is reached.
  virtual void mark(Queue queue, size_t mark) = 0;
  virtual void hold_until(Queue queue, size_t mark) = 0;
  virtual void wait_for(size_t mark) = 0;
};

class Driver {
 public:
  virtual ~Driver() = default;

  virtual size_t cards() = 0;
  // Starts using the card, which takes some of its memory.
  virtual CardInfo describe(size_t index) = 0;
  virtual std::unique_ptr<Connection> connect(size_t index) = 0;
};

// The module's function of this name gives its driver. Its number changes with these two files.
constexpr const char* kOpenDriver = "lathe_open_cuda_1";
using OpenDriver = Driver* (*)();

}  // namespace lathe::cuda
