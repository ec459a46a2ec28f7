#include <nlohmann/json.hpp>

#include "server/api_error.h"
#include "server/body.h"
#include "server/chat_fields.h"
#include "server/openai/response_input.h"
#include "server/reply_blocks.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/statistics.h"

namespace lathe::server::openai {
namespace {

// Repeats the request's settings, as clients expect.
Json empty_response(const Field& body, const Service& service) {
  Json response = {{"id", "resp_" + random_id()},
                   {"object", "response"},
                   {"created_at", unix_time()},
                   {"model", service.options.model_name},
                   {"status", "in_progress"},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"output", Json::array()},
                   {"usage", nullptr},
                   {"store", false},
                   {"tools", Json::array()},
                   {"tool_choice", "auto"},
                   {"parallel_tool_calls", true}};
  for (const char* name : {"tools", "tool_choice", "parallel_tool_calls", "instructions", "text",
                           "max_output_tokens", "temperature", "top_p", "metadata"}) {
    if (body[name]) response[name] = body[name].json();
  }
  return response;
}

Json response_usage(const ReplyOutcome& outcome) {
  const Usage& usage = outcome.finished.usage;
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.generated_tokens},
      {"output_tokens_details", {{"reasoning_tokens", outcome.reasoning_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
}

Json content_part(const ReplyBlock& block) {
  if (block.kind == ReplyBlock::Kind::kReasoning) {
    return {{"type", "reasoning_text"}, {"text", block.text}};
  }
  return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
}

std::string custom_input(const ReplyBlock& call) {
  const Json arguments = parse_object(call.text).value_or(Json::object());
  const Field input = Field(arguments)["input"];
  return input.is_string() ? input.string() : "";
}

// Builds the response, and in a stream also tells of each step.
class ResponseWriter final : public ReplySink {
 public:
  ResponseWriter(Json response, DeclaredTools tools, Exchange& exchange)
      : response_(std::move(response)), tools_(std::move(tools)), exchange_(exchange) {}

  void open_stream(bool has_running_timings = false) {
    has_running_timings_ = has_running_timings;
    exchange_.open_stream(kEventStream);
    emit_state("created");
    emit_state("in_progress");
  }

  void open(const ReplyBlock& block) override {
    Json item = item_json(block, "in_progress");
    item_id_ = item["id"].get<std::string>();
    if (block.kind != Kind::kCall) item["content"].clear();
    emit("output_item.added", {{"output_index", output_index()}, {"item", std::move(item)}});
    if (block.kind != Kind::kCall) {
      emit_within(block, "content_part.added", {{"part", content_part(block)}});
    }
  }

  // A custom tool's text is known only when its JSON is whole.
  void append(const ReplyBlock& block, const std::string& text) override {
    emit_text(block, "delta", "delta", tool_of(block).is_custom ? "" : text);
  }

  void close(const ReplyBlock& block, bool is_whole) override {
    if (block.kind != Kind::kCall) {
      emit_text(block, "done", "text", block.text);
      emit_within(block, "content_part.done", {{"part", content_part(block)}});
    } else if (tool_of(block).is_custom) {
      emit_text(block, "delta", "delta", custom_input(block));
      emit_text(block, "done", "input", custom_input(block));
    } else {
      emit_text(block, "done", "arguments", block.text);
    }
    Json item = item_json(block, is_whole ? "completed" : "incomplete");
    emit("output_item.done", {{"output_index", output_index()}, {"item", item}});
    response_["output"].push_back(std::move(item));
  }

  bool on_generated(size_t index, const Generated& generated) override {
    note_usage(generated.usage);
    return ReplySink::on_generated(index, generated);
  }

  void on_silence(size_t /*index*/) override { emit_state("in_progress"); }

  bool on_progressed(size_t /*index*/, const Progressed& progressed) override {
    note_usage(progressed.usage);
    emit("in_progress", {{"response", response_}, {"prompt_progress", progress_json(progressed)}});
    return exchange_.is_streaming();
  }

  void finish(const ReplyOutcome& outcome) {
    const bool is_cut = outcome.end == ReplyEnd::kLimit;
    if (is_cut) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = response_usage(outcome);
    response_["timings"] = timings_ = timings_json(outcome.finished.usage);
    end_as(is_cut ? "incomplete" : "completed");
  }

  void fail(const ApiError& error) {
    if (sequence_ == 0) open_stream();
    response_["error"] = {{"code", error.overflow ? "context_length_exceeded" : "server_error"},
                          {"message", error.message}};
    end_as("failed");
  }

 private:
  using Kind = ReplyBlock::Kind;

  size_t output_index() const { return response_["output"].size(); }

  void note_usage(const Usage& so_far) {
    if (has_running_timings_) timings_ = timings_json(so_far);
  }

  DeclaredTool tool_of(const ReplyBlock& block) const {
    const auto found = tools_.find(block.name);
    return found == tools_.end() ? DeclaredTool{block.name, {}, false} : found->second;
  }

  Json item_json(const ReplyBlock& block, const char* status) const {
    if (block.kind == Kind::kCall) return call_item_json(block, status);
    const bool is_answer = block.kind == Kind::kAnswer;
    Json item = {{"id", (is_answer ? "msg_" : "rs_") + block.id},
                 {"type", is_answer ? "message" : "reasoning"},
                 {"status", status},
                 {"content", Json::array({content_part(block)})}};
    if (is_answer) item["role"] = "assistant";
    if (!is_answer) item["summary"] = Json::array();
    return item;
  }

  Json call_item_json(const ReplyBlock& call, const char* status) const {
    const DeclaredTool tool = tool_of(call);
    Json item = {
        {"id", (tool.is_custom ? "ctc_" : "fc_") + call.id},
        {"type", tool.is_custom ? "custom_tool_call" : "function_call"},
        {"status", status},
        {"call_id", "call_" + call.id},
        {"name", tool.name},
        {tool.is_custom ? "input" : "arguments", tool.is_custom ? custom_input(call) : call.text}};
    if (!tool.group.empty()) item["namespace"] = tool.group;
    return item;
  }

  const char* text_event(const ReplyBlock& block) const {
    if (block.kind == Kind::kAnswer) return "output_text";
    if (block.kind == Kind::kReasoning) return "reasoning_text";
    return tool_of(block).is_custom ? "custom_tool_call_input" : "function_call_arguments";
  }

  void emit_text(const ReplyBlock& block, const char* step, const char* key,
                 const std::string& text) {
    Json event = {{key, text}};
    if (block.kind == Kind::kAnswer) event["logprobs"] = Json::array();
    emit_within(block, fmt::format("{}.{}", text_event(block), step), std::move(event));
  }

  void emit_within(const ReplyBlock& block, std::string_view name, Json event) {
    event["item_id"] = item_id_;
    event["output_index"] = output_index();
    if (block.kind != Kind::kCall) event["content_index"] = 0;
    emit(name, event);
  }

  void emit_state(std::string_view name) { emit(name, {{"response", response_}}); }

  void emit(std::string_view name, const Json& fields) {
    if (!exchange_.is_streaming()) return;
    Json event = {{"type", fmt::format("response.{}", name)}, {"sequence_number", sequence_++}};
    event.update(fields);
    if (!timings_.is_null()) event["timings"] = timings_;
    send_named_event(exchange_, event);
  }

  void end_as(const char* status) {
    response_["status"] = status;
    if (exchange_.is_streaming()) return emit_state(status);
    exchange_.reply(json_reply(response_));
  }

  Json response_;
  const DeclaredTools tools_;
  Exchange& exchange_;
  std::string item_id_;
  size_t sequence_ = 0;
  bool has_running_timings_ = false;
  Json timings_;  // for the next events, unless null
};

}  // namespace

void create_response(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  const bool stream = body["stream"].boolean_or(false);
  const bool has_running_timings = body["timings_per_token"].boolean_or(false);
  Request request = read_request(body, {.tools = true}, service);
  ResponseInput input = read_response_input(body, service);

  ResponseWriter writer(empty_response(body, service), std::move(input.tools), exchange);
  try {
    PreparedChat chat = prepare_served_chat(service, std::move(input.chat), std::move(request));
    Generation generation = service.engine.submit(std::move(chat.request));
    if (stream) writer.open_stream(has_running_timings);
    writer.finish(
        relay_blocks(std::move(generation), std::move(chat.parser), writer, service, exchange));
  } catch (const PeerGone&) {
    throw;
  } catch (const std::exception& failure) {
    const ApiError error = to_api_error(failure);
    // Codex shortens its history only for an overflow that arrives in the stream.
    if (!exchange.is_streaming() && !(stream && error.overflow)) throw;
    writer.fail(error);
    throw SentError(error);
  }
}

// A stream may have opened while the model loaded, before there was a response.
void send_response_error(Exchange& exchange, const ApiError& error) {
  if (error.is_sent) return;
  if (!exchange.is_streaming()) return send_input_error(exchange, error);
  ResponseWriter({{"id", "resp_" + random_id()},
                  {"object", "response"},
                  {"created_at", unix_time()},
                  {"status", "in_progress"},
                  {"output", Json::array()}},
                 {}, exchange)
      .fail(error);
}

}  // namespace lathe::server::openai
