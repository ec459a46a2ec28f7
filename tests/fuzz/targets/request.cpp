#include <nlohmann/json.hpp>

#include "engine/options.h"
#include "engine/plan/resources.h"
#include "fuzz/inputs.h"
#include "fuzz/targets.h"
#include "server/route.h"

namespace lathe::fuzz {
namespace {

// A client without a socket, which leaves after some events and checks what it is sent.
class ImpatientClient final : public server::Exchange {
 public:
  explicit ImpatientClient(std::string_view body) { request_.body = body; }

  const server::HttpRequest& request() const override { return request_; }
  std::string take_body() override { return std::move(request_.body); }
  void reply(server::HttpReply reply) override {
    require(!std::exchange(answered_, true), "a request has one reply");
    require(reply.content_type != "application/json" || Json::accept(reply.body), "it is JSON");
  }
  void open_stream(std::string_view /*content_type*/) override {
    require(!std::exchange(answered_, true), "a request has one reply");
    streaming_ = true;
  }
  void write(std::string_view bytes) override {
    require(streaming_ && bytes.ends_with('\n'), "a stream is open, and gets whole lines");
  }
  bool is_streaming() const override { return streaming_; }
  void add_reply_headers(server::Headers /*headers*/) override {}
  bool peer_gone() override { return --patience_ < 0; }
  bool server_stopping() const override { return false; }
  bool server_is_loopback() const override { return true; }

  bool answered() const { return answered_; }

 private:
  server::HttpRequest request_;
  int patience_ = 24;
  bool answered_ = false;
  bool streaming_ = false;
};

// A prompt that is longer than the small context is refused only after all of its translation.
const server::Service& tiny_service() {
  static Resources resources;
  static ChatEngine engine = [] {
    EngineOptions options;
    options.threads = 1;
    options.context_size = 192;
    options.drafting = Drafting::kOff;
    options.chat_template_file = test::data_path("templates/hermes.jinja");
    return ChatEngine(resources, test::data_path("oracles/llama/model.gguf"), options);
  }();
  static const server::ServiceOptions options = [] {
    server::ServiceOptions brief;
    brief.defaults.max_tokens = 2;
    brief.defaults.sampling.seed = 1;
    return brief;
  }();
  static const server::Service service{engine, options, 0};
  return service;
}

const server::Route& route_named(std::string_view path) {
  for (const server::Route& route : server::api_routes()) {
    if (route.path == path && std::holds_alternative<server::Answer*>(route.answer)) return route;
  }
  fail("there is no such route");
}

}  // namespace

void try_request(std::string_view input) {
  const server::Route& route = route_named(take_until(input, "\n"));
  const server::Service& service = must_succeed([] { return std::ref(tiny_service()); });
  ImpatientClient client(input);
  try {
    std::get<server::Answer*>(route.answer)(service, client);
    require(client.answered(), "a request is answered");
  } catch (const server::PeerGone&) {
    return;
  } catch (const Error& error) {
    route.send_error(client, server::to_api_error(error));
    throw;
  }
}

}  // namespace lathe::fuzz
