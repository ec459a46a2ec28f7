#include "server/ollama/reply.h"

#include <cmath>
#include <utility>

#include "base/strings.h"
#include "server/body.h"
#include "server/fields.h"
#include "server/reply_blocks.h"
#include "server/route.h"
#include "server/statistics.h"

namespace lathe::server::ollama {
namespace {

// What one line holds, or the whole reply.
struct Stretch {
  std::string text;
  std::string thinking;
  Json calls = Json::array();
  Json logprobs = Json::array();
  HeldLogprobs held_logprobs;
  bool has_news = false;
};

Json line_json(Stretch stretch, Shape shape, const std::string& model) {
  Json line = {{"model", with_tag(model)}, {"created_at", timestamp(unix_time())}};
  Json& message = shape == Shape::kChat ? line["message"] : line;
  if (shape == Shape::kChat) message["role"] = "assistant";
  message[shape == Shape::kChat ? "content" : "response"] = stretch.text;
  if (!stretch.thinking.empty()) message["thinking"] = stretch.thinking;
  if (!stretch.calls.empty()) message["tool_calls"] = std::move(stretch.calls);
  if (!stretch.logprobs.empty()) line["logprobs"] = std::move(stretch.logprobs);
  line["done"] = false;
  return line;
}

class LineWriter final : public ReplySink {
 public:
  LineWriter(Shape shape, const Service& service, Exchange& exchange)
      : shape_(shape), service_(service), exchange_(exchange) {}

  // Arguments go out as an object, so a call sends empty lines until it is whole.
  void append(const ReplyBlock& block, const std::string& text) override {
    if (block.kind == ReplyBlock::Kind::kAnswer) stretch_.text += text;
    if (block.kind == ReplyBlock::Kind::kReasoning) stretch_.thinking += text;
    stretch_.has_news = true;
  }

  void close(const ReplyBlock& block, bool /*is_whole*/) override {
    if (block.kind != ReplyBlock::Kind::kCall) return;
    std::optional<Json> arguments = parse_object(block.text);
    if (!arguments) return;
    stretch_.calls.push_back(
        {{"id", "call_" + block.id},
         {"function",
          {{"index", block.call_index}, {"name", block.name}, {"arguments", *arguments}}}});
    stretch_.has_news = true;
  }

  bool on_generated(size_t index, const Generated& generated) override {
    const bool heard = ReplySink::on_generated(index, generated);
    tokens_.push_back(generated.token);
    if (generated.score) {
      stretch_.held_logprobs.add(*generated.score);
      stretch_.logprobs.push_back(score_json(*generated.score, service_.engine.tokenizer()));
    }
    flush();
    return heard;
  }

  void on_silence(size_t /*index*/) override {
    if (exchange_.is_streaming()) send_line(exchange_, take_line());
  }

  void flush() {
    if (stretch_.has_news && exchange_.is_streaming()) send_line(exchange_, take_line());
  }

  Json take_line() {
    return line_json(std::exchange(stretch_, {}), shape_, service_.options.model_name);
  }
  const std::vector<Token>& tokens() const { return tokens_; }

 private:
  const Shape shape_;
  const Service& service_;
  Exchange& exchange_;
  Stretch stretch_;
  std::vector<Token> tokens_;
};

void add_outcome(const ReplyOutcome& outcome, Json& line) {
  const Usage& usage = outcome.finished.usage;
  line["done"] = true;
  line["done_reason"] = outcome.end == ReplyEnd::kLimit ? "length" : "stop";
  line["prompt_eval_count"] = usage.prompt_tokens;
  line["prompt_eval_duration"] = std::llround(usage.prompt_seconds * 1e9);
  line["eval_count"] = usage.generated_tokens;
  line["eval_duration"] = std::llround(usage.generation_seconds * 1e9);
  line["timings"] = timings_json(usage);
}

Shape shape_of(const Exchange& exchange) {
  return exchange.request().path == "/api/chat" ? Shape::kChat : Shape::kGenerate;
}

void confirm(const char* deed, Shape shape, const std::string& model, Exchange& exchange) {
  Json line = line_json({}, shape, model);
  line["done"] = true;
  line["done_reason"] = deed;
  if (exchange.is_streaming()) return send_line(exchange, line);
  exchange.reply({200, "application/json", dump_json(line) + "\n", {}});
}

}  // namespace

void run_reply(Request request, ReplyParser parser, const ReplyOptions& options,
               const Service& service, Exchange& exchange) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Token> context = request.prompt;
  Generation generation = service.engine.submit(std::move(request));
  if (options.stream) exchange.open_stream(kLineStream);
  LineWriter writer(options.shape, service, exchange);
  const ReplyOutcome outcome =
      relay_blocks(std::move(generation), std::move(parser), writer, service, exchange);
  // Some clients read only the figures from the last line.
  writer.flush();

  Json line = writer.take_line();
  add_outcome(outcome, line);
  line["load_duration"] = service.load_time.count();
  line["total_duration"] = service.load_time.count() + nanoseconds_since(start);
  context.insert(context.end(), writer.tokens().begin(), writer.tokens().end());
  if (options.gives_context) line["context"] = context;
  if (options.stream) return send_line(exchange, line);
  exchange.reply(json_reply(line));
}

void confirm_loaded(Shape shape, const Service& service, Exchange& exchange) {
  confirm("load", shape, service.options.model_name, exchange);
}

void confirm_unloaded(const std::string& model, Exchange& exchange) {
  confirm("unload", shape_of(exchange), model, exchange);
}

void send_heartbeat(const std::string& model, Exchange& exchange) {
  exchange.open_stream(kLineStream);
  send_line(exchange, line_json({}, shape_of(exchange), model));
}

void send_line(Exchange& exchange, const Json& line) { exchange.write(dump_json(line) + "\n"); }

std::string with_tag(const std::string& name) {
  return !contains(name, ':') ? name + ":latest" : name;
}

int64_t nanoseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

}  // namespace lathe::server::ollama
