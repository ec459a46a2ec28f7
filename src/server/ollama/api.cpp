
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "engine/plan/plan.h"
#include "server/body.h"
#include "server/fields.h"
#include "server/ollama/reply.h"
#include "server/raw_prompt.h"
#include "server/route.h"

namespace lathe::server::ollama {
namespace {

// Clients choose features by this, so it is the release of Ollama whose API is spoken.
constexpr std::string_view kApiVersion = "0.14.0";
// Clients look up `model_info` under whatever architecture it names.
constexpr const char* kArchitecture = "lathe";
constexpr const char* kNever = "9999-01-01T00:00:00Z";

Json details_json() {
  return {{"parent_model", ""},      {"format", ""},
          {"family", kArchitecture}, {"families", Json::array({kArchitecture})},
          {"parameter_size", ""},    {"quantization_level", ""}};
}

// Hashing the weights would take minutes, and clients only need a stable key.
Json model_json(const Service& service) {
  const std::string name = tagged_name(service);
  return {{"name", name},
          {"model", name},
          {"modified_at", timestamp(service.loaded_at)},
          {"size", service.engine.plan().weights.total_bytes},
          {"digest", sha256_of(name)},
          {"details", details_json()}};
}

Json capabilities_json(const ChatEngine& engine) {
  if (engine.trained_pooling()) return Json::array({"embedding"});
  const std::string source = template_source(engine);
  Json capabilities = Json::array({"completion"});
  if (!source.empty()) capabilities.push_back("tools");
  if (!source.empty() && template_reasons(engine.chat_template()))
    capabilities.push_back("thinking");
  if (engine.vision() != nullptr) capabilities.push_back("vision");
  if (can_infill(engine.tokenizer())) capabilities.push_back("insert");
  return capabilities;
}

}  // namespace

void answer_version(const Service& /*service*/, Exchange& exchange) {
  exchange.reply(json_reply({{"version", kApiVersion}}));
}

void answer_tags(const Service& service, Exchange& exchange) {
  exchange.reply(json_reply({{"models", Json::array({model_json(service)})}}));
}

void answer_ps(const Service& service, Exchange& exchange) {
  Json model = model_json(service);
  model["expires_at"] = kNever;
  size_t on_cards = 0;
  for (const CardShare& share : service.engine.plan().cards) on_cards += share.weight_bytes;
  model["size_vram"] = std::min(on_cards, service.engine.plan().weights.total_bytes);
  model["context_length"] = service.engine.context_size();
  exchange.reply(json_reply({{"models", Json::array({model})}}));
}

void answer_show(const Service& service, Exchange& exchange) {
  read_body(exchange);
  const ChatEngine& engine = service.engine;
  const auto key = [](const char* name) { return fmt::format("{}.{}", kArchitecture, name); };
  const Json info = {{"general.architecture", kArchitecture},
                     {"general.basename", service.options.model_name},
                     {key("context_length"), engine.context_size()},
                     {key("embedding_length"), engine.dimensions().width},
                     {key("block_count"), engine.dimensions().layers},
                     {key("vocab_size"), engine.vocabulary_size()}};
  // Continue offers to fill in the middle only if the template has this word.
  const char* suffix_note = can_infill(engine.tokenizer()) ? "{# .Suffix #}" : "";
  exchange.reply(json_reply({{"modelfile", ""},
                             {"parameters", fmt::format("num_ctx {}", engine.context_size())},
                             {"template", template_source(engine) + suffix_note},
                             {"details", details_json()},
                             {"model_info", info},
                             {"capabilities", capabilities_json(engine)},
                             {"modified_at", timestamp(service.loaded_at)}}));
}

void send_error(Exchange& exchange, const ApiError& error) {
  const char* opening = error.overflow ? "the input length exceeds the context length: " : "";
  const Json body = {{"error", opening + error.message}};
  if (exchange.is_streaming()) return send_line(exchange, body);
  exchange.reply(error_reply(error, body));
}

}  // namespace lathe::server::ollama
