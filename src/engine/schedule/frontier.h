#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "device/pass.h"

namespace lathe {

// How far each loop of a sequence has come, and therefore which rows the next pass may hold.
class Frontier {
 public:
  Frontier() = default;
  // See `Looping::shifted`. Every loop of the positions before `start` is in the cache.
  Frontier(size_t loops, bool shifted, size_t start)
      : done_(loops, start), sent_(done_), shifted_(shifted) {}

  // Positions that have been through every loop.
  size_t complete() const { return done_.back(); }
  // Positions that have been sent into the first loop.
  size_t begun() const { return sent_.front(); }
  // Whether any position past those is on its way through the loops.
  bool has_begun_more() const { return begun() > complete(); }
  bool has_computed(const Row& row) const { return row.position < done_[row.loop]; }
  // Whether a pass that is under way has rows of it.
  bool in_flight() const { return sent_ != done_; }

  // Offers `take(position, loop)` the rows that are ready among the first `length` positions, the
  // deepest loop's first, until it returns false for each loop.
  template <class Take>
  void offer(size_t length, const Take& take) const {
    std::vector<size_t> next = sent_;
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

  // Later passes may then follow the row in its loop, and in the next loop once it has advanced.
  void send(const Row& row) { sent_[row.loop] = row.position + 1; }
  void advance(const Row& row) {
    done_[row.loop] = row.position + 1;
    sent_[row.loop] = std::max(sent_[row.loop], done_[row.loop]);
  }
  void recall() { sent_ = done_; }
  void rewind(size_t length) {
    for (size_t& done : done_) done = std::min(done, length);
    for (size_t& sent : sent_) sent = std::min(sent, length);
  }

 private:
  std::vector<size_t> done_ = {0};  // by loop
  std::vector<size_t> sent_ = {0};
  bool shifted_ = false;
};

}  // namespace lathe
