#include "text/reply/markup.h"

#include <algorithm>

#include "base/strings.h"
#include "text/reply/call_format.h"
#include "text/reply/framing.h"

namespace lathe::reply {

std::vector<std::string_view> markers_in(std::string_view list) {
  return list.empty() ? std::vector<std::string_view>() : split_at(list, ' ');
}

bool has_own_markers(const Markup& markup, const HasMarker& has_marker) {
  return std::ranges::all_of(markers_in(markup.own_markers), has_marker);
}

std::vector<Markup> markups_of_vocabulary(const HasMarker& has_marker) {
  std::vector<Markup> markups;
  const auto consider = [&](const Markup& markup) {
    if (has_own_markers(markup, has_marker)) markups.push_back(markup);
  };
  for (const Framing* framing : all_framings()) consider(framing->markup);
  for (const CallFormat* format : all_call_formats()) consider(format->markup);
  return markups;
}

}  // namespace lathe::reply
