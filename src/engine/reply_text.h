#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lathe {

// Turns the bytes of tokens into text that is safe to show: whole characters, and no part of a stop
// string. How the bytes were split makes no difference to the characters.
class ReplyText {
 public:
  explicit ReplyText(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Returns the text that these bytes settle.
  std::string add(std::string_view bytes);
  // Whether a stop string has appeared; add nothing after that.
  bool stopped() const { return stopped_; }
  // Returns what was held back, once no more will come.
  std::string finish();

 private:
  size_t possible_stop_length() const;

  std::vector<std::string> stops_;
  std::string held_;        // valid text that may begin a stop string
  std::string unfinished_;  // the first bytes of a character
  bool stopped_ = false;
};

}  // namespace lathe
