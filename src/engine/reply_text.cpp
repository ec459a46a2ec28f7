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

// Where in `held_` the reply ends, if it does.
size_t ReplyText::find_stop() {
  size_t first = std::string::npos;
  for (const std::string& stop : stops_) {
    size_t at = held_.find(stop);
    while (at < first && may_end_ && !may_end_(shown_ + held_.substr(0, at))) {
      at = held_.find(stop, at + 1);
    }
    if (at >= first) continue;
    first = at;
    stop_string_ = stop;
  }
  return first;
}

std::string ReplyText::add(std::string_view bytes) {
  unfinished_ += bytes;
  const size_t whole = unfinished_.size() - utf8::unfinished_suffix(unfinished_);
  held_ += utf8::repair(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);

  const size_t stop_at = find_stop();
  std::string settled =
      held_.substr(0, stopped() ? stop_at : held_.size() - possible_stop_length());
  held_.erase(0, settled.size());
  if (may_end_) shown_ += settled;
  return settled;
}

std::string ReplyText::finish() {
  if (stopped()) return {};
  return std::exchange(held_, {}) + utf8::repair(std::exchange(unfinished_, {}));
}

}  // namespace lathe
