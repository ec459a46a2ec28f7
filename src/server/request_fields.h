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

Token read_token(const Field& id, const Service& service);

}  // namespace lathe::server
