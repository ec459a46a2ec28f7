#include "chat/secrets.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <utility>

#include "base/strings.h"

namespace lathe::chat {

// Digits pass unchanged through whatever a template trims, escapes or capitalises.
std::string random_secret() {
  std::random_device device;
  return fmt::format("{:010}{:010}{:010}{:010}", device(), device(), device(), device());
}

void append_range(MarkedText& target, const MarkedText& source, size_t begin, size_t end) {
  const std::string_view text = source.text;
  const auto& spans = source.from_request;
  auto next = std::ranges::upper_bound(spans, begin, {}, &MarkedText::Span::end);
  for (; next != spans.end() && next->begin < end; ++next) {
    const size_t first = std::clamp(next->begin, begin, end);
    const size_t last = std::clamp(next->end, begin, end);
    target.append(text.substr(begin, first - begin), false);
    target.append(text.substr(first, last - first), true);
    begin = last;
  }
  target.append(text.substr(begin, end - begin), false);
}

void SecretMarkers::add(std::string_view marker) {
  markers_.push_back({std::string(marker), random_secret(), true});
}

std::string SecretMarkers::carry(std::string_view text) {
  markers_.push_back({std::string(text), random_secret(), false});
  return markers_.back().secret;
}

std::string SecretMarkers::hide(std::string_view text) const {
  std::string hidden(text);
  for (const Marker& marker : markers_) {
    if (marker.is_sought) hidden = replaced(hidden, marker.text, marker.secret);
  }
  return hidden;
}

MarkedText SecretMarkers::reveal(MarkedText prompt) const {
  for (const Marker& marker : markers_) {
    MarkedText revealed;
    size_t done = 0;
    for (size_t at = 0; (at = prompt.text.find(marker.secret, done)) != std::string::npos;) {
      append_range(revealed, prompt, done, at);
      revealed.append(marker.text, false);
      done = at + marker.secret.size();
    }
    append_range(revealed, prompt, done, prompt.text.size());
    prompt = std::move(revealed);
  }
  return prompt;
}

}  // namespace lathe::chat
