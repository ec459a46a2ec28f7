#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "engine/plan/plan.h"
#include "server/body.h"
#include "server/fields.h"
#include "server/models.h"
#include "server/ollama/modelfile.h"
#include "server/ollama/reply.h"
#include "server/raw_prompt.h"
#include "server/route.h"

namespace lathe::server::ollama {
namespace {

// Clients choose features by this, so it is the release of Ollama whose API is spoken.
constexpr std::string_view kApiVersion = "0.14.0";
constexpr const char* kNever = "9999-01-01T00:00:00Z";

std::string parameter_size(size_t parameters) {
  const auto count = static_cast<double>(parameters);
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

// `ollama run` saves a session under the parent's name, where there is one, so there is none.
Json details_json(const ModelFacts& facts) {
  return {{"parent_model", ""},
          {"format", facts.format},
          {"family", facts.architecture},
          {"families", Json::array({facts.architecture})},
          {"parameter_size", parameter_size(facts.parameters)},
          {"quantization_level", facts.quantization}};
}

// Hashing the weights would take minutes, and clients only need a stable key.
Json model_json(const ServedModel& model) {
  const std::string name = with_tag(model.name());
  return {{"name", name},
          {"model", name},
          {"modified_at", timestamp(model.modified_at)},
          {"size", model.outline.facts.file_bytes},
          {"digest", sha256_of(name)},
          {"details", details_json(model.outline.facts)}};
}

Json loaded_json(const ServedModel& model, const Loan& loan) {
  const Plan& plan = loan.engine->plan();
  size_t on_cards = 0;
  for (const CardShare& share : plan.cards) on_cards += share.bytes();
  const bool is_all_on_cards = plan.layers.begin >= plan.layers.end && plan.host_experts.empty();
  Json entry = model_json(model);
  entry["size"] = on_cards + (is_all_on_cards ? 0 : loan.bytes);
  entry["size_vram"] = on_cards;
  entry["expires_at"] =
      loan.expires_at ? timestamp(std::chrono::system_clock::to_time_t(*loan.expires_at)) : kNever;
  entry["context_length"] = loan.engine->context_size();
  return entry;
}

struct Talents {
  std::string chat_template;  // empty if there is none
  bool reasons = false;
  bool fills_in = false;
  bool sees = false;
};

Talents talents_of(const ChatEngine& engine) {
  const std::string source = template_source(engine);
  return {source, !source.empty() && template_reasons(engine.chat_template()),
          can_infill(engine.tokenizer()), engine.vision() != nullptr};
}

// Clients show every model to fill their menus, so this must load no weights.
Talents talents_in_files(const ServedModel& model) {
  const EngineOptions& options = model.recipe.options;
  const Checkpoint checkpoint = open_checkpoint(model.recipe.files.path, options);
  const Tokenizer tokenizer(checkpoint);
  Talents talents{"", false, can_infill(tokenizer), model.outline.sees};
  std::optional<ChatTemplate> found;
  try {
    found = options.chat_template_file.empty()
                ? ChatTemplate::load(checkpoint, tokenizer)
                : ChatTemplate::from_file(options.chat_template_file,
                                          ChatTemplate::special_tokens(checkpoint, tokenizer));
  } catch (const Error&) {
    return talents;  // a request to chat will be told why
  }
  if (found) talents.chat_template = found->source();
  talents.reasons = found && template_reasons(*found);
  return talents;
}

Json capabilities_json(ModelFacts::Kind kind, const Talents& talents) {
  if (kind == ModelFacts::Kind::kEmbedding) return Json::array({"embedding"});
  if (kind == ModelFacts::Kind::kRerank) return Json::array({"rerank"});
  Json capabilities = Json::array({"completion"});
  if (!talents.chat_template.empty()) capabilities.push_back("tools");
  if (talents.reasons) capabilities.push_back("thinking");
  if (talents.sees) capabilities.push_back("vision");
  if (talents.fills_in) capabilities.push_back("insert");
  return capabilities;
}

// Clients look up the sizes under whatever architecture it names.
Json info_json(const ServedModel& model, size_t context_size) {
  const ModelFacts& facts = model.outline.facts;
  const auto key = [&](const char* name) { return fmt::format("{}.{}", facts.architecture, name); };
  return {{"general.architecture", facts.architecture},  {"general.basename", model.name()},
          {"general.parameter_count", facts.parameters}, {key("context_length"), context_size},
          {key("embedding_length"), facts.width},        {key("block_count"), facts.layers},
          {key("vocab_size"), facts.vocabulary}};
}

}  // namespace

void answer_version(const Site& /*site*/, Exchange& exchange) {
  exchange.reply(json_reply({{"version", kApiVersion}}));
}

void answer_tags(const Site& site, Exchange& exchange) {
  Json models = Json::array();
  for (const ModelPointer& model : site.models.list()) models.push_back(model_json(*model));
  exchange.reply(json_reply({{"models", models}}));
}

// Names that share an engine are listed once, under the one that was used last.
void answer_ps(const Site& site, Exchange& exchange) {
  Json models = Json::array();
  for (const ModelPointer& model : site.models.list()) {
    const Loan loan = site.models.peek(*model);
    if (loan.engine && loan.name == model->name()) models.push_back(loaded_json(*model, loan));
  }
  exchange.reply(json_reply({{"models", models}}));
}

void answer_show(const Site& site, Exchange& exchange) {
  const Field body = read_body(exchange);
  const ModelPointer model =
      site.models.choose(body[body["model"].is_empty() ? "name" : "model"].text());
  const Loan loan = site.models.peek(*model);
  Talents talents;
  try {
    talents = loan.engine ? talents_of(*loan.engine) : talents_in_files(*model);
  } catch (const Error& error) {
    throw model->failure(error.what());
  }
  const size_t context = context_of(*model, loan);
  Json messages = Json::array();
  for (const auto& [role, text] : model->service.opening_messages) {
    messages.push_back({{"role", role}, {"content", text}});
  }
  // Continue offers to fill in the middle only if the template has this word.
  const char* suffix_note = talents.fills_in ? "{# .Suffix #}" : "";
  exchange.reply(
      json_reply({{"license", model->licence},
                  {"modelfile", modelfile_text(*model, context)},
                  {"parameters", parameters_text(*model, context)},
                  {"template", talents.chat_template + suffix_note},
                  {"system", model->service.system_prompt},
                  {"messages", messages},
                  {"details", details_json(model->outline.facts)},
                  {"model_info", info_json(*model, context)},
                  {"capabilities", capabilities_json(model->outline.facts.kind, talents)},
                  {"modified_at", timestamp(model->modified_at)}}));
}

void send_error(Exchange& exchange, const ApiError& error) {
  const char* opening = error.overflow ? "the input length exceeds the context length: " : "";
  const Json body = {{"error", opening + error.message}};
  if (exchange.is_streaming()) return send_line(exchange, body);
  exchange.reply(error_reply(error, body));
}

}  // namespace lathe::server::ollama
