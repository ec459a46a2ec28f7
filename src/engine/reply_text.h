#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lathe {

// Turns the bytes of tokens into text that is safe to show: whole characters, and no part of a stop
// string. How the bytes were split makes no difference to the characters.
class ReplyText {
 public:
  // Whether the reply may be just this text. If not, the stop string after it is ordinary text.
  using MayEnd = std::function<bool(std::string_view text)>;

  explicit ReplyText(std::vector<std::string> stops, MayEnd may_end = {})
      : stops_(std::move(stops)), may_end_(std::move(may_end)) {}

  // Returns the text that these bytes settle.
  std::string add(std::string_view bytes);
  // Whether a stop string has appeared; add nothing after that.
  bool stopped() const { return !stop_string_.empty(); }
  const std::string& stop_string() const { return stop_string_; }
  // Returns what was held back, once no more will come.
  std::string finish();

 private:
  size_t possible_stop_length() const;
  size_t find_stop();

  std::vector<std::string> stops_;
  MayEnd may_end_;
  std::string shown_;       // kept only for `may_end_`
  std::string held_;        // valid text that may begin a stop string
  std::string unfinished_;  // the first bytes of a character
  std::string stop_string_;
};

}  // namespace lathe
