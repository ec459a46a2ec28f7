#pragma once

#include "models/declare/declaration.h"

namespace lathe {

// Gives the model's ends their cap on logits, if the file states one.
inline void read_logit_cap(Declaration& model) {
  const Name key{"final_logit_softcapping", "final_logit_softcapping"};
  const std::optional<float> cap = model.stated.positive(key);
  if (cap) model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_number(key, *cap); });
  model.ends().logit_cap = cap;
}

}  // namespace lathe
