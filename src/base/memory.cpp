#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os.h"
#include "base/units.h"

namespace lathe {

LazyMemory::LazyMemory(size_t bytes, Size size) : size_(bytes) {
  if (bytes == 0) return;
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = size == Size::kHuge && bytes >= kHugePage;
  const size_t length = huge ? bytes + kHugePage : bytes;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    fail_system("cannot reserve {} of memory; {}", format_bytes(bytes), kMemoryRemedy);
  }
  mapping_ = {static_cast<std::byte*>(start), length};
  const auto address = reinterpret_cast<uintptr_t>(start);
  data_ = mapping_.data() + (huge ? round_up(address, kHugePage) - address : 0);
#ifdef MADV_HUGEPAGE
  // The last partial huge page stays small, so that nothing past `bytes` is committed.
  madvise(start, length, MADV_NOHUGEPAGE);
  if (huge) madvise(data_, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

LazyMemory& LazyMemory::operator=(LazyMemory&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

void LazyMemory::release(std::span<std::byte> part) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t offset = part.data() - data_;
  const size_t begin = round_up(offset, page);
  const size_t end = (offset + part.size()) / page * page;
  if (begin < end) os::discard({data_ + begin, end - begin});
}

void LazyMemory::lock() const {
  if (size_ == 0 || mlock(data_, size_) == 0) return;
  fail_system("cannot lock the weights in memory; raise `ulimit -l`, or leave out --mlock");
}

LazyMemory::~LazyMemory() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

}  // namespace lathe
