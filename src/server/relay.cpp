#include "server/relay.h"

#include <list>
#include <numeric>
#include <optional>
#include <utility>

#include "base/log.h"

namespace lathe::server {
namespace {

// How long a disconnect or a stop can go unnoticed.
constexpr std::chrono::milliseconds kWatchInterval{50};

enum class Delivery { kSilent, kHeard, kLast };

Delivery deliver(size_t index, Event event, EventSink& sink) {
  if (const auto* failed = std::get_if<Failed>(&event)) throw Error(failed->message);
  if (const auto* progressed = std::get_if<Progressed>(&event)) {
    return sink.on_progressed(index, *progressed) ? Delivery::kHeard : Delivery::kSilent;
  }
  if (auto* scored = std::get_if<PromptScored>(&event)) {
    sink.on_prompt_scored(index, std::move(*scored));
    return Delivery::kSilent;
  }
  if (const auto* generated = std::get_if<Generated>(&event)) {
    return sink.on_generated(index, *generated) ? Delivery::kHeard : Delivery::kSilent;
  }
  const Finished& finished = std::get<Finished>(event);
  if (finished.reason == FinishReason::kCancelled) throw stopping_error();
  const Usage& usage = finished.usage;
  log::info("read {} tokens ({} cached) at {:.1f} tokens/s, wrote {} at {:.1f} tokens/s",
            usage.prompt_tokens, usage.cached_tokens, usage.prompt_rate(), usage.generated_tokens,
            usage.generation_rate());
  sink.on_finished(index, finished);
  return Delivery::kLast;
}

}  // namespace

void relay(std::vector<Generation> generations, Exchange& exchange,
           std::chrono::milliseconds heartbeat, EventSink& sink) {
  using Clock = std::chrono::steady_clock;
  std::list<size_t> running(generations.size());
  std::iota(running.begin(), running.end(), 0);
  Clock::time_point heard_at = Clock::now();
  bool idle = true;

  while (!running.empty()) {
    require_client(exchange);
    if (Clock::now() - heard_at >= heartbeat) {
      sink.on_silence(running.front());
      heard_at = Clock::now();
    }
    // One event from each in turn. Only the oldest is waited for, and only when all are quiet.
    auto patience = std::exchange(idle, true) ? kWatchInterval : std::chrono::milliseconds(0);
    running.remove_if([&](size_t index) {
      std::optional<Event> event = generations[index].next(std::exchange(patience, {}));
      if (!event) return false;
      idle = false;
      const Delivery delivery = deliver(index, std::move(*event), sink);
      if (delivery != Delivery::kSilent) heard_at = Clock::now();
      return delivery == Delivery::kLast;
    });
  }
}

}  // namespace lathe::server
