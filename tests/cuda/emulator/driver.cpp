// Pretend cards, for tests. LATHE_EMULATED_GPUS is their number, and those with odd numbers run
// their threads backwards. LATHE_EMULATED_FAULT is "mma" for tensor cores that miscompute, or else
// the path of a file: the cards fail once it exists.
#include "device/cuda/module/driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <stdexcept>

#include "cuda/emulator/kernels.h"

namespace lathe::cuda::emulator {
namespace {

constexpr size_t kCardBytes = 4'000'000'000;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Poisoned memory that ends at a page which nothing may touch.
class GuardedMemory {
 public:
  explicit GuardedMemory(size_t bytes) : size_(bytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t aligned = (bytes + 15) / 16 * 16;
    mapped_ = (aligned + page - 1) / page * page + page;
    mapping_ = static_cast<std::byte*>(
        mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    std::memset(mapping_, kPoison, mapped_ - page);
    mprotect(mapping_ + mapped_ - page, page, PROT_NONE);
    data_ = mapping_ + mapped_ - page - aligned;
  }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory() { munmap(mapping_, mapped_); }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  size_t size_;
  size_t mapped_;
  std::byte* mapping_;
  std::byte* data_;
};

class Allocations {
 public:
  std::byte* add(size_t bytes) {
    if (bytes > kCardBytes - held_) return nullptr;
    auto memory = std::make_unique<GuardedMemory>(bytes);
    std::byte* data = memory->data();
    held_ += bytes;
    by_start_.emplace(data, std::move(memory));
    return data;
  }
  void remove(std::byte* data) { held_ -= by_start_.extract(data).mapped()->size(); }

  bool hold(const void* data, size_t bytes) const {
    const auto* first = static_cast<const std::byte*>(data);
    const auto found = by_start_.lower_bound(first);
    return found != by_start_.end() && first + bytes <= found->first + found->second->size();
  }

 private:
  std::map<const std::byte*, std::unique_ptr<GuardedMemory>, std::greater<>> by_start_;
  size_t held_ = 0;
};

// Nothing in a queue is done until something waits for it, and then no more than that needs.
class EmulatedConnection final : public Connection {
 public:
  explicit EmulatedConnection(size_t index)
      : block_(index % 2 == 1), fault_(setting("LATHE_EMULATED_FAULT")) {
    block_.miscomputes = fault_ == "mma";
  }

  std::byte* allocate(size_t bytes) override { return on_card_.add(bytes); }
  void free(std::byte* memory) noexcept override {
    drain();
    on_card_.remove(memory);
  }
  std::byte* allocate_pinned(size_t bytes) override { return pinned_.add(bytes); }
  void free_pinned(std::byte* memory) noexcept override {
    drain();
    pinned_.remove(memory);
  }

  void upload(Queue queue, void* to, const void* from, size_t bytes) override {
    require_on_card(to, bytes);
    if (pinned_.hold(from, bytes)) return add(queue, [=] { std::memcpy(to, from, bytes); });
    add(queue, [to, staged = std::string(static_cast<const char*>(from), bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  }
  void download(void* to, const void* from, size_t bytes) override {
    reach(end_of(Queue::kWork));
    report_failure();
    if (bytes == 0) return;
    require_on_card(from, bytes);
    std::memcpy(to, from, bytes);
  }
  void copy(void* to, const void* from, size_t bytes) override {
    require_on_card(to, bytes);
    require_on_card(from, bytes);
    add(Queue::kWork, [=] { std::memcpy(to, from, bytes); });
  }
  void clear(void* memory, size_t bytes) override {
    require_on_card(memory, bytes);
    add(Queue::kWork, [=] { std::memset(memory, 0, bytes); });
  }
  void launch(const Operation& operation) override {
    add(Queue::kWork, [this, operation] { run_operation(block_, operation); });
  }

  void mark(Queue queue, size_t mark) override { marks_.at(mark) = end_of(queue); }
  void hold_until(Queue queue, size_t mark) override {
    add(queue, [this, point = marks_.at(mark)] { reach(point); });
  }
  void wait_for(size_t mark) override {
    reach(marks_.at(mark));
    report_failure();
  }

 private:
  struct Line {
    std::deque<std::function<void()>> waiting;
    size_t done = 0;
  };
  struct Point {
    Queue queue = Queue::kWork;
    size_t steps = 0;
  };

  Line& line(Queue queue) { return lines_.at(static_cast<size_t>(queue)); }
  Point end_of(Queue queue) { return {queue, line(queue).done + line(queue).waiting.size()}; }
  void add(Queue queue, std::function<void()> step) {
    line(queue).waiting.push_back(std::move(step));
  }

  void reach(Point point) noexcept {
    if (!fault_.empty() && access(fault_.c_str(), F_OK) == 0) failure_ = "a pretended fault";
    for (Line& own = line(point.queue); own.done < point.steps; ++own.done) {
      try {
        if (failure_.empty()) own.waiting.front()();
      } catch (const std::exception& error) {
        failure_ = error.what();
      }
      own.waiting.pop_front();
    }
  }
  void drain() noexcept {
    for (const Queue queue : {Queue::kFeed, Queue::kWork}) reach(end_of(queue));
  }
  void report_failure() const {
    if (!failure_.empty()) throw std::runtime_error(failure_);
  }
  void require_on_card(const void* data, size_t bytes) const {
    if (!on_card_.hold(data, bytes)) throw std::runtime_error("a copy leaves the card's memory");
  }

  Block block_;
  std::string fault_;
  std::string failure_;
  Allocations on_card_, pinned_;
  std::array<Line, 2> lines_;
  std::array<Point, kMarks> marks_;
};

class EmulatedDriver final : public Driver {
 public:
  size_t cards() override {
    const std::string count = setting("LATHE_EMULATED_GPUS");
    return count.empty() ? 1 : std::stoul(count);
  }
  CardInfo describe(size_t index) override {
    return {index, "emulated card", kCardBytes, kCardBytes, 1e9};
  }
  std::unique_ptr<Connection> connect(size_t index) override {
    return std::make_unique<EmulatedConnection>(index);
  }
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Driver* lathe_open_cuda_1() {
  return new EmulatedDriver();
}

}  // namespace lathe::cuda::emulator
