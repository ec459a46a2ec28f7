#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/jobs/image_cache.h"
#include "engine/request.h"
#include "engine/schedule/sequence.h"

namespace lathe {

// Where a request's images lie in its prompt, and the rows of those that it is about to read.
class PromptImages {
 public:
  // Throws `RequestError` unless the prompt has one placeholder for each of their rows, and passes
  // of `batch_size` rows can read them.
  PromptImages(const Request& request, const vision::Vision* vision, size_t batch_size);

  // Puts each image's key in the places of its placeholders, and tells the sequence their shapes.
  void mark(Sequence& sequence, ImageCache& cache);
  // Holds the rows that the sequence's next `ahead` positions need, and no others. Returns the
  // first of those images that has yet to be encoded, or null.
  const OwnedImage* gather(Sequence& sequence, ImageCache& cache, size_t ahead);

  // The position must be an image's, and not among the sequence's absent ones.
  std::span<const float> row(size_t position) const;
  // By key, once they are marked.
  std::map<Token, std::string> digests() const;

 private:
  struct Placed {
    OwnedImage owned;
    std::vector<uint32_t> positions;  // delimiters may lie between them
    Token key = 0;
    ImageRows rows = nullptr;

    Sequence::Range range() const { return {positions.front(), positions.back() + size_t{1}}; }
  };

  std::vector<Placed> placed_;
};

}  // namespace lathe
