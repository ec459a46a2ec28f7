#pragma once

#include <string>
#include <string_view>

namespace lathe::bpe {

// Text with the origin of each byte, which is simpler than spans to carry through normalisation.
struct TracedText {
  static constexpr char kTemplate = 't';
  static constexpr char kRequest = 'r';

  std::string text;
  std::string origins;  // as long as `text`

  void append(std::string_view bytes, char origin) {
    text += bytes;
    origins.append(bytes.size(), origin);
  }

  TracedText slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), origins.substr(begin, end - begin)};
  }

  bool touches_request(size_t begin, size_t end) const {
    return std::string_view(origins).substr(begin, end - begin).find(kRequest) !=
           std::string_view::npos;
  }

  // For whatever is made from these bytes.
  char origin_of(size_t begin, size_t end) const {
    return touches_request(begin, end) ? kRequest : kTemplate;
  }
};

}  // namespace lathe::bpe
