#pragma once

#include <functional>
#include <string_view>
#include <vector>

namespace lathe::reply {

// The special tokens of a format, with a space between the names in each list. A reply's text shows
// the markers even if they are control tokens, since it cannot be taken apart without them.
struct Markup {
  // A vocabulary that has all of these is this format's. They end no reply, and reach no answer.
  std::string_view own_markers{};
  std::string_view other_markers{};
  std::string_view endings{};        // of a reply, whether or not the model's files say so
  std::string_view stray_markers{};  // that a model may copy from its prompt, and reach no answer
};

std::vector<std::string_view> markers_in(std::string_view list);

using HasMarker = std::function<bool(std::string_view marker)>;
bool has_own_markers(const Markup& markup, const HasMarker& has_marker);
// Of every format whose own markers a vocabulary has.
std::vector<Markup> markups_of_vocabulary(const HasMarker& has_marker);

}  // namespace lathe::reply
