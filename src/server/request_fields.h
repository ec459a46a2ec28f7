#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
#include "server/fields.h"
#include "server/service.h"

// The fields that shape a reply, under the names that OpenAI and llama.cpp give them.
namespace lathe::server {

// The server's defaults, with the body's sampling, limits, stops and depth. It has no prompt yet.
Request read_request(const Field& body, const Service& service);
void read_depth(const Field& body, Request& request);
std::vector<std::string> read_stops(const Field& field);
// From `logprobs` and `top_logprobs`.
std::optional<size_t> read_top_logprobs(const Field& body);
// For the APIs that define samplers that lathe lacks. Each may be given as switched off.
void refuse_other_samplers(const Field& body);

Json any_object_schema();
// The schema of an object such as `response_format`; nothing for plain text.
std::optional<Json> read_output_format(const Field& format);
// From `response_format` or `json_schema`.
std::optional<Json> read_response_schema(const Field& body);

// These two are for a prompt that is no chat. A schema that cannot be enforced is blamed on
// `origin`.
void constrain(Request& request, const Json& schema, const Field& origin, const Service& service);
void read_constraint(const Field& body, const Service& service, Request& request);

Token read_token(const Field& id, const Service& service);

}  // namespace lathe::server
