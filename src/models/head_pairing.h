#pragma once

#include "base/error.h"
#include "models/architecture.h"

namespace lathe {

// Throws unless the prediction head in `file` agrees with the model in `what`.
template <class Value>
void require_head_for(const Checkpoint& file, const Architecture& model, std::string_view what,
                      const Value& of_head, const Value& of_model) {
  if (of_head == of_model) return;
  fail(
      "{} is the prediction head of another model than {}: its {} is {}, not {}; use the head "
      "that was published with the model",
      file.path().string(), model.manifest().checkpoint().path().string(), what, of_head, of_model);
}

}  // namespace lathe
