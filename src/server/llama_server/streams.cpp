// The routes with which llama-server's clients come back to a stream.
#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "server/body.h"
#include "server/recordings.h"
#include "server/route.h"

namespace lathe::server::llama_server {
namespace {

using Stage = Recording::Stage;

constexpr size_t kLongestStreamId = 1024;
constexpr size_t kMostLookedUpIds = 4096;
constexpr std::chrono::milliseconds kReplayPatience{50};

Recordings::Name stream_named(const Site& site, const HttpRequest& request) {
  std::string id = query_value(request, "conv_id");
  if (!id.empty()) return {site.client, std::move(id)};
  throw RequestError("conv_id", "conv_id is required; give the request's X-Conversation-Id");
}

size_t first_wanted_byte(const HttpRequest& request) {
  const std::string text = query_value(request, "from");
  if (const std::optional<size_t> offset = text.empty() ? 0 : read_decimal<size_t>(text))
    return *offset;
  throw RequestError("from", "from must be the number of bytes that were received already");
}

Json stream_entry(const std::string& id, const Recording::Status& status) {
  return {{"conversation_id", id},
          {"is_done", status.stage >= Stage::kEnded},
          {"total_bytes", status.size},
          {"started_at", std::chrono::system_clock::to_time_t(status.started_at)},
          {"completed_at", std::chrono::system_clock::to_time_t(status.ended_at)}};
}

}  // namespace

std::string id_to_record(ModelUse use, Exchange& exchange) {
  const Headers& headers = exchange.request().headers;
  const auto id = headers.find("x-conversation-id");
  const bool has_events = use == ModelUse::kEvents || use == ModelUse::kAnthropicEvents;
  if (id == headers.end() || !has_events || !peek_body(exchange)["stream"].boolean_or(false))
    return {};
  if (id->second.size() <= kLongestStreamId) return id->second;
  throw HttpError(400, fmt::format("X-Conversation-Id must be at most {} bytes", kLongestStreamId));
}

void resume_stream(const Site& site, Exchange& exchange) {
  const Recordings::Pointer recording =
      site.recordings.find(stream_named(site, exchange.request()));
  if (!recording) throw HttpError(404, "no such stream is kept; send the request again");
  if (recording->status().stage == Stage::kWaiting)
    throw HttpError(503, "the stream has not begun yet", {{"retry-after", "1"}});
  size_t offset = first_wanted_byte(exchange.request());
  recording->read(offset, {});  // a refusal can still have its status
  if (exchange.request().method == "HEAD")
    return exchange.reply({200, std::string(kEventStream), {}, {}});
  exchange.open_stream(kEventStream);
  // No event is added, not even an error, since the client counts bytes and may be within one.
  while (!exchange.server_stopping() && !exchange.peer_gone()) {
    const Recording::Status status = recording->status();
    if (status.stage == Stage::kCancelled) return;
    if (status.stage == Stage::kEnded && offset == status.size) return;
    try {
      const std::string bytes = recording->read(offset, kReplayPatience);
      exchange.write(bytes);
      offset += bytes.size();
    } catch (const RequestError&) {
      break;
    }
  }
  throw PeerGone();
}

void cancel_stream(const Site& site, Exchange& exchange) {
  site.recordings.cancel(stream_named(site, exchange.request()));
  exchange.reply({204, {}, {}, {}});
}

// There is no listing, since without API keys only the id keeps a stream private.
void look_up_streams(const Site& site, Exchange& exchange) {
  const Field body = read_body(exchange);
  const Field ids = body["conversation_ids"];
  ids.expect(ids.size() <= kMostLookedUpIds, fmt::format("at most {} ids", kMostLookedUpIds));
  std::map<std::string, Recordings::Pointer> found;
  for (const Field& id : ids) {
    if (id.string().empty()) continue;
    found.merge(site.recordings.find_all({site.client, id.string()}, "::"));
  }
  Json entries = Json::array();
  for (const auto& [id, recording] : found)
    entries.push_back(stream_entry(id, recording->status()));
  exchange.reply(json_reply(entries));
}

}  // namespace lathe::server::llama_server
