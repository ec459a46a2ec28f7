#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "server/fields.h"
#include "server/service.h"

namespace lathe::server::llama_server {

constexpr std::string_view kMediaMarker = "<__media__>";

struct RawPrompt {
  std::vector<Token> tokens;
  std::vector<std::shared_ptr<const vision::PreparedImage>> images = {};
};

// Reads the prompts of one request that have `multimodal_data`. Their images together have the
// limits of one chat's, since all are decoded before any runs.
class MediaPrompts {
 public:
  explicit MediaPrompts(const Service& service) : service_(service) {}

  // Each image takes the place of a marker.
  RawPrompt read(const Field& prompt);

 private:
  std::shared_ptr<const vision::PreparedImage> read_image(const Field& data);

  const Service& service_;
  size_t images_ = 0;
  size_t rows_ = 0;
};

}  // namespace lathe::server::llama_server
