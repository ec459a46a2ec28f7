#include "server/service.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "engine/plan/plan.h"
#include "text/chat_template.h"

namespace lathe::server {

bool ServiceOptions::is_named(std::string_view name) const {
  const auto is_it = [&](const std::string& own) { return name == own || name == own + ":latest"; };
  return is_it(model_name) || std::ranges::any_of(further_names, is_it);
}

float Service::adapter_scale() const {
  if (options.adapter_file.empty()) return 1;
  return posted_scale.value_or(options.starts_without_adapter ? 0 : options.adapter_scale);
}

std::string Service::fingerprint() const {
  const Plan& plan = engine.plan();
  return fmt::format("lathe-" LATHE_VERSION "-{}{}", plan.kernels->name,
                     plan.cards.empty() ? "" : "-cuda");
}

int64_t unix_time() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

std::string timestamp(int64_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

HttpReply json_reply(const Json& body, int status) {
  return {status, "application/json", dump_json(body), {}};
}

void send_event(Exchange& exchange, const Json& data) {
  exchange.write(fmt::format("data: {}\n\n", dump_json(data)));
}

void send_named_event(Exchange& exchange, const Json& data) {
  const auto& name = data.at("type").get_ref<const std::string&>();
  exchange.write(fmt::format("event: {}\ndata: {}\n\n", name, dump_json(data)));
}

std::string template_source(const ChatEngine& engine) {
  try {
    return engine.chat_template().source();
  } catch (const RequestError&) {
    return {};
  }
}

}  // namespace lathe::server
