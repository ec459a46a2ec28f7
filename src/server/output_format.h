#pragma once

#include <optional>

#include "server/fields.h"
#include "server/service.h"

// The fields that hold an answer to a JSON schema, a grammar, a regular expression or a list.
namespace lathe::server {

// From `response_format` or any other API's name for it, or a `grammar::text_schema`. Nothing if
// the answer is free. Rejects what cannot be enforced.
std::optional<Json> read_response_schema(const Field& body);
// The same, for a prompt that is no chat.
void read_constraint(const Field& body, const Service& service, Request& request);

}  // namespace lathe::server
