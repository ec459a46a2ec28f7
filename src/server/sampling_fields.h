#pragma once

#include "base/json.h"
#include "engine/request.h"
#include "server/fields.h"
#include "server/service.h"

// The fields that say how tokens are chosen.
namespace lathe::server {

// The server's defaults, with the body's values. The engine checks the ranges.
SamplingOptions read_sampling(const Field& body, const Service& service);
// A request's settings under the names of their fields, as llama-server reports them.
Json settings_json(const Request& request);

// A float widened to a double would read 0.800000011920929.
double shortest(float value);

}  // namespace lathe::server
