
#include <nlohmann/json.hpp>

#include "server/anthropic/input.h"
#include "server/body.h"
#include "server/chat_fields.h"
#include "server/reply_blocks.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/statistics.h"

namespace lathe::server::anthropic {
namespace {

// Unlike OpenAI's, `input_tokens` leaves out the cached ones.
Json usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", usage.generated_tokens}};
}

const char* stop_reason(ReplyEnd end) {
  if (end == ReplyEnd::kCalls) return "tool_use";
  if (end == ReplyEnd::kLimit) return "max_tokens";
  return end == ReplyEnd::kStopString ? "stop_sequence" : "end_turn";
}

// A call that is not whole has no input.
Json block_json(const ReplyBlock& block) {
  if (block.kind == ReplyBlock::Kind::kAnswer) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == ReplyBlock::Kind::kReasoning) {
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  }
  return {{"type", "tool_use"},
          {"id", "toolu_" + block.id},
          {"name", block.name},
          {"input", parse_object(block.text).value_or(Json::object())}};
}

Json delta_json(ReplyBlock::Kind kind, const std::string& text) {
  if (kind == ReplyBlock::Kind::kAnswer) return {{"type", "text_delta"}, {"text", text}};
  if (kind == ReplyBlock::Kind::kReasoning) return {{"type", "thinking_delta"}, {"thinking", text}};
  return {{"type", "input_json_delta"}, {"partial_json", text}};
}

// Builds the message, and in a stream also tells of each step.
class MessageWriter final : public ReplySink {
 public:
  MessageWriter(const Service& service, Exchange& exchange)
      : exchange_(exchange),
        message_({{"id", "msg_" + random_id()},
                  {"type", "message"},
                  {"role", "assistant"},
                  {"model", service.options.model_name},
                  {"content", Json::array()},
                  {"stop_reason", nullptr},
                  {"stop_sequence", nullptr}}) {}

  // How much of the prompt was cached is known only at the end.
  void open_stream(size_t prompt_tokens, ReplyBlock::Kind likeliest_first) {
    likeliest_first_ = likeliest_first;
    exchange_.open_stream(kEventStream);
    message_["usage"] = usage_json({.prompt_tokens = prompt_tokens});
    emit({{"type", "message_start"}, {"message", message_}});
  }

  void open(const ReplyBlock& block) override {
    emit({{"type", "content_block_start"},
          {"index", index()},
          {"content_block", block_json(block)}});
  }

  void append(const ReplyBlock& block, const std::string& text) override {
    emit({{"type", "content_block_delta"},
          {"index", index()},
          {"delta", delta_json(block.kind, text)}});
  }

  void close(const ReplyBlock& block, bool /*is_whole*/) override {
    emit({{"type", "content_block_stop"}, {"index", index()}});
    message_["content"].push_back(block_json(block));
  }

  // Claude Code takes pings for a sign of life for only five minutes, and an empty delta for ever.
  // That needs a block, which may stay empty, so a short wait opens none.
  void on_silence(size_t /*index*/) override {
    constexpr size_t kPingsBeforeBlock = 12;
    if (!exchange_.is_streaming()) return;
    emit({{"type", "ping"}});
    if (++pings_ >= kPingsBeforeBlock) append_nothing(likeliest_first_);
  }

  void finish(const ReplyOutcome& outcome) {
    const Finished& finished = outcome.finished;
    const bool matched = outcome.end == ReplyEnd::kStopString;
    const Json stop = {{"stop_reason", stop_reason(outcome.end)},
                       {"stop_sequence", matched ? Json(finished.stop_string) : Json()}};
    const Json figures = {{"usage", usage_json(finished.usage)},
                          {"timings", timings_json(finished.usage)}};
    if (!exchange_.is_streaming()) {
      message_.update(stop);
      message_.update(figures);
      return exchange_.reply(json_reply(message_));
    }
    Json event = {{"type", "message_delta"}, {"delta", stop}};
    event.update(figures);
    emit(event);
    emit({{"type", "message_stop"}});
  }

 private:
  size_t index() const { return message_["content"].size(); }

  void emit(const Json& event) {
    if (exchange_.is_streaming()) send_named_event(exchange_, event);
  }

  Exchange& exchange_;
  Json message_;
  ReplyBlock::Kind likeliest_first_ = ReplyBlock::Kind::kAnswer;
  size_t pings_ = 0;
};

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 413) return "request_too_large";
  if (status == 429) return "rate_limit_error";
  if (status == 503) return "overloaded_error";
  return status < 500 ? "invalid_request_error" : "api_error";
}

// Clients spot an overflow by this wording. The maximum leaves room for one token of reply.
std::string error_message(const ApiError& error) {
  if (!error.overflow) return error.message;
  return fmt::format("prompt is too long: {} tokens > {} maximum", error.overflow->prompt_tokens(),
                     error.overflow->context_size() - 1);
}

}  // namespace

void create_message(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  const bool stream = body["stream"].boolean_or(false);
  Request request = read_request(body, {.tools = true}, service);
  Chat given = read_chat(body, service);
  const bool separates_reasoning = given.separates_reasoning;
  PreparedChat chat = prepare_served_chat(service, std::move(given), std::move(request));

  const bool reasons = separates_reasoning && chat.request.reasoning &&
                       template_reasons(service.engine.chat_template());
  const size_t prompt_tokens = chat.request.prompt.size();
  Generation generation = service.engine.submit(std::move(chat.request));
  MessageWriter writer(service, exchange);
  if (stream) {
    writer.open_stream(prompt_tokens,
                       reasons ? ReplyBlock::Kind::kReasoning : ReplyBlock::Kind::kAnswer);
  }
  writer.finish(
      relay_blocks(std::move(generation), std::move(chat.parser), writer, service, exchange));
}

void count_tokens(const Service& service, Exchange& exchange) {
  const PreparedChat chat = preview_chat(read_chat(read_body(exchange), service), service);
  exchange.reply(json_reply({{"input_tokens", chat.request.prompt.size()}}));
}

void send_error(Exchange& exchange, const ApiError& error) {
  const Json body = {
      {"type", "error"},
      {"error", {{"type", error_type(error.status)}, {"message", error_message(error)}}}};
  if (exchange.is_streaming()) return send_named_event(exchange, body);
  exchange.reply(error_reply(error, body));
}

}  // namespace lathe::server::anthropic
