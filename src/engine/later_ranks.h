#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/plan.h"

namespace lathe {

// The processes that hold the layers after this one's, with their parts of each page. Calls take
// effect there in order, and most return at once. All throw once a rank is lost.
class LaterRanks {
 public:
  virtual ~LaterRanks() = default;

  // Has them start loading, and returns this process's plan.
  virtual Plan share_out(const Architecture& architecture, const EngineOptions& options,
                         size_t projector_bytes) = 0;
  virtual void wait_until_loaded() = 0;
  // Each rank's part of one loop of a page, beginning with this one's.
  virtual const std::vector<size_t>& loop_bytes() const = 0;
  // Names the layers that run on another instruction set than this process does; empty for none.
  virtual const std::string& foreign_kernels() const = 0;
  virtual void check() const = 0;

  virtual void send(const Trip& trip) = 0;
  // Whether the oldest is back.
  virtual bool has_trip(std::chrono::milliseconds timeout) = 0;
  // Fills a new trip of the oldest pass, and returns how long the later ranks computed on it.
  virtual double receive(Trip& trip) = 0;

  virtual void copy_pages(std::span<const PageCopy> copies) = 0;
  virtual void release_page(PageId page) = 0;
  // `parts` has all loops of one later rank, then those of the next.
  virtual void write_page(PageId page, size_t loops, std::span<const std::byte> parts) = 0;
  virtual void request_page(PageId page, size_t loops) = 0;
  // Both are about the oldest request.
  virtual bool has_page(bool waits) = 0;
  virtual void take_page(std::span<std::byte> parts) = 0;
  // For how many more loops of pages the fullest has memory. Recent, and exact if below `wanted`.
  virtual size_t room(size_t wanted) = 0;

  // Forgets the trips and the requests for pages that are under way.
  virtual void abandon() = 0;
};

}  // namespace lathe
