#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "vision/vision.h"

namespace lathe {

using ImagePointer = std::shared_ptr<const vision::PreparedImage>;
using ImageRows = std::shared_ptr<const std::vector<float>>;

// Encodes images, one at a time, and remembers them by digest.
class ImageCache {
 public:
  // `vision` may be null if no image ever comes. The newest rows are kept whatever their size.
  ImageCache(const vision::Vision* vision, size_t width, size_t budget_bytes)
      : vision_(vision), width_(width), budget_bytes_(budget_bytes) {}

  // The negative number that stands for the image's rows among tokens. No other image ever gets it.
  Token key(const vision::PreparedImage& image);
  // Null unless they are cached.
  ImageRows find(const vision::PreparedImage& image);

  // Takes one step of the image's encoding, and returns whether its rows can now be found. An
  // unfinished encoding of another image is dropped.
  bool encode(const ImagePointer& image, Compute& compute);
  bool is_encoding(const vision::PreparedImage& image) const;
  void drop_encoding() { encoding_.reset(); }

 private:
  struct Entry {
    std::string digest;
    Token key;
    ImageRows rows;
  };

  Entry& touch(const std::string& digest);
  void drop_rows(Entry& entry);

  const vision::Vision* vision_;
  size_t width_;
  size_t budget_bytes_;
  size_t bytes_ = 0;
  Token last_key_ = 0;
  std::list<Entry> entries_;  // least recently used first
  std::unordered_map<std::string, std::list<Entry>::iterator> by_digest_;
  std::unique_ptr<vision::Encoding> encoding_;
  std::string encoding_digest_;
};

}  // namespace lathe
