#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "text/marked_text.h"

namespace lathe::jinja {

// A Python string in well-formed UTF-8 that knows which of its bytes came from the request.
//
// It is a window on a shared buffer. Appending to a window that ends where its buffer ends grows
// the buffer, which other windows cannot notice, so `ns.out = ns.out + more` takes linear time
// over a loop. That does move the bytes: hold no `view()` across an append to a copy.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool from_request = false) { append(bytes, from_request); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const;
  // As `view`, for a caller that will read all of it: spends the steps for that.
  std::string_view scan() const;
  // True only if every character is one byte.
  bool known_ascii() const;

  // Offsets are in bytes.
  Text slice(size_t begin, size_t end) const;
  Text slice(size_t begin) const { return slice(begin, size_); }
  bool any_from_request() const { return !spans().empty(); }
  MarkedText marked() const;

  void append(std::string_view bytes, bool from_request = false);
  void append(const Text& other);

  // Whether this is Jinja's `Markup`, as made by `|safe`, which HTML-escapes what `+` joins to it.
  bool is_markup() const { return markup_; }
  Text as_markup(bool markup) const;

 private:
  struct Buffer;

  // The buffer's spans that overlap this window.
  std::span<const MarkedText::Span> spans() const;
  void prepare_append(const Buffer* source);
  void copy_from(const Text& other);
  void write(std::string_view bytes, bool from_request);

  std::shared_ptr<Buffer> buffer_;
  size_t begin_ = 0;
  size_t size_ = 0;
  bool markup_ = false;
};

}  // namespace lathe::jinja
