#include "server/service.h"

#include <random>

namespace lathe::server {

int64_t unix_time() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

HttpReply json_reply(const Json& body, int status) {
  return {status, "application/json", dump_json(body), {}};
}

}  // namespace lathe::server
