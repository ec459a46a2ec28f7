#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "layers/pass.h"

namespace lathe {

// How far each loop of a sequence has come, and therefore which rows the next pass may hold.
class Frontier {
 public:
  Frontier() = default;
  // See `Looping::shifted`. Every loop of the positions before `start` is in the cache.
  Frontier(size_t loops, bool shifted, size_t start) : done_(loops, start), shifted_(shifted) {}

  // Positions that have been through every loop.
  size_t complete() const { return done_.back(); }
  bool has_computed(const Row& row) const { return row.position < done_[row.loop]; }

  // Offers `take(position, loop)` the rows that are ready among the first `length` positions, the
  // deepest loop's first, until it returns false for each loop.
  template <class Take>
  void offer(size_t length, const Take& take) const {
    std::vector<size_t> next = done_;
    for (size_t loop = next.size(); loop-- > 0;) {
      const size_t ready = loop == 0 ? length : done_[loop - 1];
      while (next[loop] < ready && take(next[loop], loop)) ++next[loop];
    }
    // A shifted loop may join the loop before it on that loop's first new position.
    for (size_t loop = 1; shifted_ && loop < next.size(); ++loop) {
      const bool caught_up = next[loop] == done_[loop - 1] && next[loop] < next[loop - 1];
      if (caught_up && take(next[loop], loop)) ++next[loop];
    }
  }

  void advance(const Row& row) { done_[row.loop] = row.position + 1; }
  void rewind(size_t length) {
    for (size_t& done : done_) done = std::min(done, length);
  }

 private:
  std::vector<size_t> done_ = {0};  // by loop
  bool shifted_ = false;
};

}  // namespace lathe
