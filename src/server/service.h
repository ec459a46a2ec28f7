#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/json.h"
#include "engine/engine.h"
#include "server/http.h"

namespace lathe::server {

struct ServiceOptions {
  std::string model_name;
  Request defaults;  // for whatever a request leaves out
  // The longest that a stream stays silent, so that clients outlast a long queue or prefill.
  std::chrono::milliseconds heartbeat = std::chrono::seconds(10);
};

// What a route works with.
struct Service {
  Engine& engine;
  const ServiceOptions& options;
  int64_t loaded_at;  // as `unix_time`
};

int64_t unix_time();
// Letters and digits that no other reply has.
std::string random_id();
HttpReply json_reply(const Json& body, int status = 200);

}  // namespace lathe::server
