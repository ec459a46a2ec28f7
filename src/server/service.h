#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "chat/chat_engine.h"
#include "server/http.h"

namespace lathe::server {

struct ServiceOptions {
  std::string model_name;
  std::vector<std::string> further_names;
  std::vector<std::string> tags;
  std::string model_file;     // without its folders: clients need not learn where files are
  Request defaults;           // for whatever a request leaves out
  std::string system_prompt;  // for a chat that does not open with one
  std::vector<std::pair<std::string, std::string>> opening_messages;  // roles and texts, after it
  // The next four are for every chat that does not say otherwise; see `Chat`.
  std::string template_variables;  // a JSON object, or empty
  std::optional<bool> reasoning;
  std::optional<size_t> reasoning_budget;
  bool separates_reasoning = true;
  std::optional<StateQuery::Pooling>
      pooling;               // for embeddings; absent: the model's own, or the mean
  std::string adapter_file;  // without its folders; empty if the model has no adapter
  float adapter_scale = 1;
  bool starts_without_adapter = false;
  bool embeds_for_any_name = false;                // even if the model was not trained to embed
  size_t most_embedding_values = size_t{1} << 23;  // each takes some tens of bytes to write out
  bool shows_slots = true;
  // The longest that a stream stays silent, so that clients outlast a long queue or prefill.
  std::chrono::milliseconds heartbeat = std::chrono::seconds(10);

  // Also with the tag that Ollama's routes add.
  bool is_named(std::string_view name) const;
};

// What a route works with, for one request.
struct Service {
  ChatEngine& engine;
  const ServiceOptions& options;
  int64_t loaded_at;                        // as `unix_time`
  std::string owner = {};                   // of all that this request caches; see `Request`
  bool was_chosen = false;                  // among several, by the name in this request
  std::chrono::nanoseconds load_time = {};  // that this request waited for the model
  std::optional<float> posted_scale = {};   // what its client last set for the model's adapter

  // For a request that gives none.
  float adapter_scale() const;
  bool is_named(std::string_view name) const { return was_chosen || options.is_named(name); }
  // OpenAI's `system_fingerprint`: the version and the kernels, on which a seeded reply depends.
  std::string fingerprint() const;
};

int64_t unix_time();
// In RFC 3339's form, from a `unix_time`.
std::string timestamp(int64_t time);
// Letters and digits that no other reply has.
std::string random_id();
HttpReply json_reply(const Json& body, int status = 200);

constexpr std::string_view kEventStream = "text/event-stream";
// One server-sent event. A named one takes its name from the `type` of its data.
void send_event(Exchange& exchange, const Json& data);
void send_named_event(Exchange& exchange, const Json& data);

// Empty if the model has no chat template.
std::string template_source(const ChatEngine& engine);

}  // namespace lathe::server
