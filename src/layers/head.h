#pragma once

#include <optional>

#include "layers/linear.h"
#include "layers/shortlist.h"

namespace lathe {

// Turns hidden states into logits. A large float head has two forms, the whole matrix and a
// `Shortlist`, and loads each when it is first needed: most uses only ever need one.
class Head {
 public:
  Head(Compute& compute, const Weight& matrix);

  // If `likeliest` is not 0, only that many of each row's largest logits are wanted, and any of the
  // others may be minus infinity.
  void read_out(Compute& compute, const LinearInput& input, size_t likeliest, Rows logits);

 private:
  bool try_shortlist(Compute& compute, const LinearInput& input, size_t likeliest, Rows logits);

  std::optional<Tensor> floats_;  // if the head has both forms
  std::optional<Linear> whole_;
  std::optional<Shortlist> shortlist_;
  size_t passes_to_skip_ = 0;
  size_t next_skip_ = 0;
  Scratch<float> normalised_;
};

}  // namespace lathe
