#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

// With a `terminator`, as `Pattern::bare_json`; without, as `Pattern::json`.
std::shared_ptr<const Node> compile_schema(const Json& schema, const Json& root,
                                           Pattern::Strictness strictness,
                                           std::optional<std::string> terminator);

}  // namespace lathe::grammar
