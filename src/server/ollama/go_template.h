#pragma once

#include <string>
#include <string_view>

namespace lathe::server::ollama {

// A Jinja chat template for a Modelfile's TEMPLATE that describes one exchange: text, `.System`,
// `.Prompt` and `.Response`, with `if`, `else` and `end` on those three. Throws for any other.
std::string jinja_of_go_template(std::string_view source);

}  // namespace lathe::server::ollama
