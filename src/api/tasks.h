#pragma once

#include <functional>
#include <string>

#include "api/call.h"
#include "host/model_facts.h"
#include "server/service.h"

namespace lathe::api {

using Task = std::function<void(const server::Service& service, Call& call)>;

// For LATHE_CHAT and its like. Throws for any other number.
Task task_numbered(int number);

// The JSON of `lathe_info`.
std::string describe_model(const server::Service& service, const ModelFacts& facts);

}  // namespace lathe::api
