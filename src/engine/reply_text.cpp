#include "engine/reply_text.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace lathe {

size_t ReplyText::possible_stop_length() const {
  for (size_t length = held_.size(); length > 0; --length) {
    const std::string_view tail = std::string_view(held_).substr(held_.size() - length);
    if (utf8::character_length(tail) == 0) continue;
    const auto begins = [&](const std::string& stop) { return stop.starts_with(tail); };
    if (std::any_of(stops_.begin(), stops_.end(), begins)) return length;
  }
  return 0;
}

std::string ReplyText::add(std::string_view bytes) {
  unfinished_ += bytes;
  const size_t whole = unfinished_.size() - utf8::unfinished_suffix(unfinished_);
  held_ += utf8::repair(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);

  size_t stop_at = std::string::npos;
  for (const std::string& stop : stops_) stop_at = std::min(stop_at, held_.find(stop));
  stopped_ = stop_at != std::string::npos;
  std::string settled = held_.substr(0, stopped_ ? stop_at : held_.size() - possible_stop_length());
  held_.erase(0, settled.size());
  return settled;
}

std::string ReplyText::finish() {
  if (stopped_) return {};
  return std::exchange(held_, {}) + utf8::repair(std::exchange(unfinished_, {}));
}

}  // namespace lathe
