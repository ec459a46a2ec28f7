#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/event.h"

namespace lathe {

// What an engine has done for one owner. It tells nothing of the others who shared its passes.
class Totals {
 public:
  // For each request, once it has ended.
  void add_request(const Usage& usage) {
    usage_ += usage;
    longest_request_ = std::max(longest_request_, usage.prompt_tokens + usage.generated_tokens);
  }
  // For each request in a pass. Passes are numbered from 1, and come in order.
  void add_to_pass(uint64_t pass) {
    passes_ += pass == last_pass_ ? 0 : 1;
    last_pass_ = pass;
    ++requests_in_passes_;
  }

  const Usage& usage() const { return usage_; }
  size_t longest_request() const { return longest_request_; }  // in tokens, with its reply
  size_t passes() const { return passes_; }
  double requests_per_pass() const {
    return passes_ == 0 ? 0 : static_cast<double>(requests_in_passes_) / passes_;
  }

 private:
  Usage usage_;
  size_t longest_request_ = 0;
  size_t passes_ = 0;
  size_t requests_in_passes_ = 0;
  uint64_t last_pass_ = 0;
};

}  // namespace lathe
