#pragma once

#include <chrono>

namespace lathe {

using Instant = std::chrono::steady_clock::time_point;

inline Instant instant_now() { return std::chrono::steady_clock::now(); }
inline double seconds_between(Instant start, Instant end) {
  return std::chrono::duration<double>(end - start).count();
}
inline double seconds_since(Instant start) { return seconds_between(start, instant_now()); }

}  // namespace lathe
