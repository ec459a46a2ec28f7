#pragma once

#include <cstddef>
#include <optional>

#include "engine/options.h"
#include "engine/request.h"
#include "models/architecture.h"

namespace lathe {

// The depths that a model may run at, and the one that it runs at unless a request says otherwise.
class DepthRules {
 public:
  DepthRules() = default;
  // Throws `UsageError` for a flag that this model cannot honour.
  DepthRules(const std::optional<Looping>& looping, const EngineOptions& options);

  const Depth& usual() const { return usual_; }
  bool looped() const { return looping_.has_value(); }
  bool shifted() const { return looping_ && looping_->shifted; }
  // The cache has room for this many, which costs nothing until a request goes that deep.
  size_t most_loops() const { return most_loops_; }
  // Room for further loops costs nothing in RAM until it is used, but a card's is taken at once.
  void keep_to_training();
  void warn_beyond_training(const Depth& depth) const;

  // Throws `RequestError` for a field that this model cannot honour.
  Depth for_request(const Request& request) const;

 private:
  std::optional<Looping> looping_;
  Depth usual_;
  size_t most_loops_ = 1;
  bool skips_ = false;
};

}  // namespace lathe
