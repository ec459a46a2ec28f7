// The routes with which llama-server's clients list and scale a model's adapter.
#include <nlohmann/json.hpp>

#include "server/adapter_scales.h"
#include "server/body.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/sampling_fields.h"

namespace lathe::server::llama_server {

void list_adapters(const Service& service, Exchange& exchange) {
  Json list = Json::array();
  if (const std::string& file = service.options.adapter_file; !file.empty()) {
    list.push_back({{"id", 0},
                    {"path", file},
                    {"scale", shortest(service.adapter_scale())},
                    {"task_name", ""},
                    {"prompt_prefix", ""}});
  }
  exchange.reply(json_reply(list));
}

void scale_adapters(const Site& site, Exchange& exchange) {
  // Errors then name the list as a request's field does.
  const Json body = {{"lora", parse_any_body(exchange.take_body())}};
  const Field list = Field(body)["lora"];
  list.expect(list.is_array(), R"(a list, such as [{"id": 0, "scale": 0.5}])");
  const auto set_scale = [&](const Service& service, Exchange& /*exchange*/) {
    const float scale = read_adapter_list(list, service);
    service.engine.require_scalable(scale);
    if (!service.options.adapter_file.empty())
      site.adapter_scales.set(site.client, service.options.model_name, scale);
  };
  answer_with_model(set_scale, ModelUse::kNamedInQuery, site, exchange);
  exchange.reply(json_reply({{"success", true}}));
}

}  // namespace lathe::server::llama_server
