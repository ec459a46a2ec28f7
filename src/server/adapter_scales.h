#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace lathe::server {

// The scale that each client has set for each model's adapter. It outlasts the model's unloading,
// and changes no other client's answers. Any thread may call it.
class AdapterScales {
 public:
  void set(const std::string& client, const std::string& model, float scale) {
    const std::lock_guard lock(mutex_);
    scales_[{client, model}] = scale;
  }

  std::optional<float> find(const std::string& client, const std::string& model) const {
    const std::lock_guard lock(mutex_);
    const auto found = scales_.find({client, model});
    return found == scales_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, float> scales_;
};

}  // namespace lathe::server
