#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace lathe::bpe {

// Many short strings in one buffer, at four bytes of overhead each.
class StringList {
 public:
  void push_back(std::string_view text) {
    if (bytes_.size() + text.size() > std::numeric_limits<uint32_t>::max()) {
      fail("the tokenizer holds more than 4 GB of text");
    }
    bytes_ += text;
    ends_.push_back(static_cast<uint32_t>(bytes_.size()));
  }

  size_t size() const { return ends_.size(); }
  bool empty() const { return ends_.empty(); }

  std::string_view operator[](size_t index) const {
    const size_t begin = index == 0 ? 0 : ends_[index - 1];
    return {bytes_.data() + begin, ends_[index] - begin};
  }

 private:
  std::string bytes_;
  std::vector<uint32_t> ends_;
};

}  // namespace lathe::bpe
