#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "chat/chat_engine.h"
#include "server/http.h"

namespace lathe::server {

// An API's side of `relay`. `index` is a position in its list of generations.
class EventSink {
 public:
  virtual ~EventSink() = default;

  // Returns whether the client was sent anything, as `on_generated` does.
  virtual bool on_progressed(size_t /*index*/, const Progressed& /*progressed*/) { return false; }
  virtual void on_prompt_scored(size_t /*index*/, PromptScored&& /*scored*/) {}
  // Returns whether the client was sent anything.
  virtual bool on_generated(size_t /*index*/, const Generated& /*generated*/) { return false; }
  virtual void on_finished(size_t /*index*/, const Finished& /*finished*/) {}
  // The client has heard nothing for a heartbeat's time, and `index` is still running.
  virtual void on_silence(size_t /*index*/) {}
};

// Hands every event to the sink until all generations have finished. Throws, which cancels them,
// if one fails, the client leaves or the server stops.
void relay(std::vector<Generation> generations, Exchange& exchange,
           std::chrono::milliseconds heartbeat, EventSink& sink);

}  // namespace lathe::server
