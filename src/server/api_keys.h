#pragma once

#include <string>
#include <vector>

#include "server/http.h"

namespace lathe::server {

// The keys that open the server. It keeps only their digests, so that the time of a comparison
// tells nothing of a key, not even its length.
class ApiKeys {
 public:
  explicit ApiKeys(const std::vector<std::string>& keys);

  // Throws an `HttpError` with status 401 unless `Authorization: Bearer` or `X-Api-Key` holds one
  // of the keys, or there are none.
  void check(const HttpRequest& request) const;

 private:
  std::vector<std::string> digests_;
};

}  // namespace lathe::server
