#pragma once

#include <optional>

#include "server/fields.h"
#include "server/service.h"

// The fields that ask for an answer in JSON.
namespace lathe::server {

Json any_object_schema();
// The schema of an object such as `response_format`; nothing for plain text.
std::optional<Json> read_output_format(const Field& format);
// From `response_format` or `json_schema`.
std::optional<Json> read_response_schema(const Field& body);

// These two are for a prompt that is no chat. A schema that cannot be enforced is blamed on
// `origin`.
void constrain(Request& request, const Json& schema, const Field& origin, const Service& service);
void read_constraint(const Field& body, const Service& service, Request& request);

}  // namespace lathe::server
