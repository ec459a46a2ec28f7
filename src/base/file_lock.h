#pragma once

#include <sys/file.h>

#include <cerrno>
#include <chrono>

#include "base/progress.h"

namespace lathe {

// Takes an open file's lock, until it is closed. If another holds it, calls `announce` and waits in
// a way that a `ProgressWatch` can stop. Does nothing on a file system without locks.
template <class Announce>
void lock_file(int descriptor, const Announce& announce) {
  const auto is_taken = [&] {
    return flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  };
  if (!is_taken()) return;
  announce();
  while (is_taken()) ProgressWatch::sleep(std::chrono::milliseconds(50));
}

}  // namespace lathe
