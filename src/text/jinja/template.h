#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/value.h"
#include "text/marked_text.h"

namespace lathe::jinja {

// A Jinja template, as transformers configures the language. Safe to share between threads.
// Errors begin with "line N: ", except a `Refusal`, which holds the template's own words.
class Template {
 public:
  explicit Template(std::string_view source);

  // Values belong to one rendering and count against its limits, so it asks for them itself.
  MarkedText render(const std::function<Dict()>& make_variables, const Limits& limits = {}) const;

 private:
  std::shared_ptr<const std::vector<Statement>> program_;
};

// Every string in the result, keys included, is marked as the request's.
Value from_request(const Json& json);

}  // namespace lathe::jinja
