#include "server/server.h"

#include <map>
#include <nlohmann/json.hpp>

#include "engine/plan/resources.h"
#include "server/client.h"
#include "server/models.h"
#include "support/support.h"

namespace lathe::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

ServerOptions on_any_port() {
  ServerOptions options;
  options.port = 0;
  return options;
}

std::unique_ptr<Models> with_quick_heartbeat(std::unique_ptr<ChatEngine> engine) {
  ServiceOptions options;
  options.heartbeat = std::chrono::milliseconds(1);
  return std::make_unique<Models>(options, std::move(engine));
}

std::unique_ptr<ChatEngine> engine_with_one_place() {
  EngineOptions options;
  options.threads = 1;
  options.context_size = 1 << 18;
  options.parallel = 1;
  static Resources resources;
  return std::make_unique<ChatEngine>(resources, test::data_path("oracles/llama/model.gguf"),
                                      options);
}

Request endless_request() {
  Request request;
  request.prompt = {10};
  request.ignore_eos = true;
  return request;
}

std::string next_event(test::Client& client) {
  client.read_through("data: ");
  return client.read_through("\n\n");
}

TEST(Server, IsUnavailableUntilItHasAnEngine) {
  Server server(on_any_port());
  test::Client client(server.http().port());
  client.send("GET /health HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client.read_through("}}"), AllOf(StartsWith("HTTP/1.1 503 "), HasSubstr("loading")));
  server.attach(with_quick_heartbeat(engine_with_one_place()));
  client.send("GET /health HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client.read_through("}"), StartsWith("HTTP/1.1 200 "));
}

TEST(Server, TellsAWatcherWhenItHasAnEngine) {
  Server server(on_any_port());
  test::Client client(server.http().port());
  client.send("GET /models/sse HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client.read_through("\r\n\r\n"), StartsWith("HTTP/1.1 200 "));
  server.attach(with_quick_heartbeat(engine_with_one_place()));
  EXPECT_EQ(Json::parse(next_event(client))["data"]["status"], "loaded");
}

TEST(Server, StopsWhileAWatcherWaitsForAnEngine) {
  auto server = std::make_unique<Server>(on_any_port());
  test::Client client(server->http().port());
  client.send("GET /models/sse HTTP/1.1\r\n\r\n");
  client.read_through("\r\n\r\n");
  server.reset();
  EXPECT_EQ(client.read_until_closed(), "0\r\n\r\n");
}

TEST(Server, SendsEmptyChunksWhileARequestIsQueued) {
  Server server(on_any_port());
  std::unique_ptr<ChatEngine> engine = engine_with_one_place();
  Generation occupant = engine->submit(endless_request());
  server.attach(with_quick_heartbeat(std::move(engine)));

  test::Client client(server.http().port());
  client.send(test::post("/v1/chat/completions", R"({"stream": true, "max_tokens": 1,
      "ignore_eos": true, "messages": [{"role": "user", "content": "Hi"}]})"));
  const auto next_choice = [&] { return Json::parse(next_event(client))["choices"][0]; };
  EXPECT_EQ(next_choice()["delta"].dump(), R"({"role":"assistant","content":""})");
  EXPECT_EQ(next_choice().dump(),
            R"({"index":0,"delta":{"content":""},"finish_reason":null,"logprobs":null})");
  occupant.cancel();
  EXPECT_THAT(client.read_through("[DONE]"), HasSubstr(R"("finish_reason":"length")"));
}

TEST(Server, EachApiHasItsOwnHeartbeat) {
  Server server(on_any_port());
  std::unique_ptr<ChatEngine> engine = engine_with_one_place();
  const Generation occupant = engine->submit(endless_request());
  server.attach(with_quick_heartbeat(std::move(engine)));

  const std::string body = R"({"stream": true, "prompt": "Hi", "input": "Hi",
      "messages": [{"role": "user", "content": "Hi"}]})";
  for (const auto& [path, heartbeat] : std::map<std::string, std::string>{
           {"/v1/responses", "event: response.in_progress\n"},
           {"/v1/messages", "event: ping\ndata: {\"type\":\"ping\"}\n\n"},
           {"/api/chat", R"("message":{"role":"assistant","content":""},"done":false})"},
           {"/api/generate", R"("response":"","done":false})"},
           {"/completion", R"(data: {"index":0,"content":"","tokens":[],"stop":false})"}}) {
    test::Client client(server.http().port());
    client.send(test::post(path, body));
    for (int i = 0; i < 3; ++i) EXPECT_THAT(client.read_through(heartbeat), HasSubstr(heartbeat));
  }
}

TEST(Server, ALongWaitForAMessageOpensABlockWithEmptyDeltas) {
  Server server(on_any_port());
  std::unique_ptr<ChatEngine> engine = engine_with_one_place();
  Generation occupant = engine->submit(endless_request());
  server.attach(with_quick_heartbeat(std::move(engine)));

  test::Client client(server.http().port());
  client.send(test::post("/v1/messages", R"({"stream": true, "max_tokens": 1,
      "messages": [{"role": "user", "content": "Hi"}]})"));
  client.read_through("event: content_block_start");
  EXPECT_THAT(next_event(client), HasSubstr(R"("index":0,"content_block":{"type":"text")"));
  for (int i = 0; i < 2; ++i) {
    client.read_through("event: content_block_delta");
    EXPECT_THAT(next_event(client),
                HasSubstr(R"("index":0,"delta":{"type":"text_delta","text":""})"));
  }
  occupant.cancel();
  EXPECT_THAT(client.read_through("message_stop"), HasSubstr(R"(content_block_stop","index":0)"));
}

}  // namespace
}  // namespace lathe::server
