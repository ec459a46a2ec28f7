#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

// What must reach a prompt as the template's own text travels through the template as a secret: a
// random number that the sender cannot know.
namespace lathe::chat {

std::string random_secret();
// Appends a part of `source`, with its marks.
void append_range(MarkedText& target, const MarkedText& source, size_t begin, size_t end);

// Carries the special tokens of a format of calls.
class SecretMarkers {
 public:
  void add(std::string_view marker);
  // The secret for any other text of the template's, which `hide` does not look for.
  std::string carry(std::string_view text);
  // With a secret for each marker.
  std::string hide(std::string_view text) const;
  MarkedText reveal(MarkedText prompt) const;

 private:
  struct Marker {
    std::string text;
    std::string secret;
    bool is_sought;
  };

  std::vector<Marker> markers_;
};

}  // namespace lathe::chat
