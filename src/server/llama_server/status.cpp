#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "engine/plan/plan.h"
#include "server/llama_server/media.h"
#include "server/models.h"
#include "server/route.h"
#include "server/sampling_fields.h"
#include "server/server.h"
#include "text/tokenizer.h"

namespace lathe::server::llama_server {
namespace {

Json depth_json(const ChatEngine& engine) {
  const std::optional<Looping>& looping = engine.dimensions().looping;
  if (!looping) return nullptr;
  const DepthRules& depths = engine.plan().depths;
  return {{"loops", depths.usual().loops},
          {"max_loops", depths.most_loops()},
          {"exit_gate", looping->has_exit_gate},
          {"exit_threshold", shortest(depths.usual().exit_threshold)}};
}

struct Metric {
  std::string_view name;
  const char* help;
  double value;
};

double per_second(double tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; }

void describe_props(const Service& service, Exchange& exchange) {
  const ChatEngine& engine = service.engine;
  const auto name_of = [&](std::optional<Token> token) {
    return token ? engine.tokenizer().piece(*token) : "";
  };
  exchange.reply(json_reply(
      {{"model_alias", service.options.model_name},
       {"model_path", service.options.model_file},
       {"default_generation_settings",
        {{"n_ctx", engine.context_size()}, {"params", settings_json(service.options.defaults)}}},
       {"total_slots", engine.plan().parallel},
       {"endpoint_slots", service.options.shows_slots},
       {"endpoint_metrics", true},
       {"is_sleeping", false},
       {"modalities", {{"vision", engine.vision() != nullptr}, {"audio", false}}},
       {"media_marker", kMediaMarker},
       {"depth", depth_json(engine)},
       {"reasoning", service.options.reasoning.value_or(true)},
       {"chat_template", template_source(engine)},
       {"bos_token", name_of(engine.tokenizer().bos())},
       {"eos_token", name_of(engine.tokenizer().eos())},
       {"build_info", "lathe " LATHE_VERSION}}));
}

}  // namespace

// One of several models that is lost is loaded again, so only that of -m can fail this.
void answer_health(const Site& site, Exchange& exchange) {
  if (site.models.catalog() == nullptr)
    site.models.peek(*site.models.choose("")).engine->check_health();
  exchange.reply(json_reply({{"status", "ok"}}));
}

void answer_props(const Site& site, Exchange& exchange) {
  if (site.models.catalog() != nullptr && query_value(exchange.request(), "model").empty()) {
    return exchange.reply(json_reply({{"role", "router"},
                                      {"max_instances", site.models.most_loaded()},
                                      {"models_autoload", site.options.loads_on_demand},
                                      {"build_info", "lathe " LATHE_VERSION}}));
  }
  const bool loads = !is_in_list(query_value(exchange.request(), "autoload"), "false 0");
  answer_with_model(describe_props, loads ? ModelUse::kReply : ModelUse::kWatch, site, exchange);
}

// Requests have no fixed places here, so the busy ones come first. Any client may ask, so a slot
// tells nothing of its request.
void answer_slots(const Service& service, Exchange& exchange) {
  if (!service.options.shows_slots) throw HttpError(501, "the server was started with --no-slots");
  const size_t slots = service.engine.plan().parallel;
  const size_t busy = service.engine.load().running;
  for (const std::string_view parameter : split_at(exchange.request().query, '&')) {
    if (busy < slots || !parameter.starts_with("fail_on_no_slot=")) continue;
    throw HttpError(503, "no slot is free", {{"retry-after", "1"}});
  }
  Json list = Json::array();
  for (size_t id = 0; id < slots; ++id) {
    list.push_back(
        {{"id", id}, {"n_ctx", service.engine.context_size()}, {"is_processing", id < busy}});
  }
  exchange.reply(json_reply(list));
}

void refuse_slot_action(const Service& /*service*/, Exchange& /*exchange*/) {
  throw HttpError(501,
                  "slots are not saved, restored or erased one by one; with --cache-dir, every "
                  "prefix is saved and found again automatically");
}

void answer_metrics(const Service& service, Exchange& exchange) {
  const EngineLoad load = service.engine.load(service.owner);
  const Usage& totals = load.totals.usage();
  const auto real = [](size_t count) { return static_cast<double>(count); };
  const double computed = real(totals.prompt_tokens - totals.cached_tokens);
  const double generated = real(totals.generated_tokens);
  const std::initializer_list<Metric> metrics = {
      {"prompt_tokens_total", "Prompt tokens computed.", computed},
      {"prompt_tokens_cached_total", "Prompt tokens reused.", real(totals.cached_tokens)},
      {"prompt_seconds_total", "Time that requests spent on prompts.", totals.prompt_seconds},
      {"tokens_predicted_total", "Tokens generated.", generated},
      {"tokens_predicted_seconds_total", "Time that requests spent generating.",
       totals.generation_seconds},
      {"images_encoded_total", "Images that no cache held.", real(totals.encoded_images)},
      {"spec_decode_num_draft_tokens_total", "Tokens drafted.", real(totals.drafted_tokens)},
      {"spec_decode_num_accepted_tokens_total", "Tokens accepted.", real(totals.accepted_tokens)},
      {"spec_decode_num_drafts_total", "Runs of drafted tokens checked.", real(totals.drafts)},
      {"n_decode_total", "Batches computed.", real(load.totals.passes())},
      {"n_tokens_max", "The longest prompt and reply.", real(load.totals.longest_request())},
      {"n_busy_slots_per_decode", "Mean requests in a batch.", load.totals.requests_per_pass()},
      {"prompt_tokens_seconds", "A request's mean prompt tokens per second.",
       per_second(computed, totals.prompt_seconds)},
      {"predicted_tokens_seconds", "A request's mean generated tokens per second.",
       per_second(generated, totals.generation_seconds)},
      {"requests_processing", "Requests that are running.", real(load.running)},
      {"requests_deferred", "Requests that wait their turn.", real(load.waiting)},
      {"kv_cache_tokens", "Positions that the cache holds.", real(load.cached_tokens)},
  };
  std::string text;
  for (const Metric& metric : metrics) {
    const char* type =
        metric.name.ends_with("_total") || metric.name.ends_with("_max") ? "counter" : "gauge";
    text += fmt::format("# HELP llamacpp:{0} {1}\n# TYPE llamacpp:{0} {2}\nllamacpp:{0} {3}\n",
                        metric.name, metric.help, type, metric.value);
  }
  Headers headers{{"Process-Start-Time-Unix", std::to_string(service.loaded_at)}};
  exchange.reply({200, "text/plain; version=0.0.4", std::move(text), std::move(headers)});
}

}  // namespace lathe::server::llama_server
