#include "engine/image_cache.h"

#include <limits>
#include <utility>

#include "base/error.h"

namespace lathe {
namespace {

// An image that was forgotten gets a new key, and so only misses its old pages.
constexpr size_t kMostImageKeys = 16384;

}  // namespace

ImageCache::Entry& ImageCache::touch(const std::string& digest) {
  if (const auto found = by_digest_.find(digest); found != by_digest_.end()) {
    entries_.splice(entries_.end(), entries_, found->second);
    return entries_.back();
  }
  if (last_key_ == std::numeric_limits<Token>::min()) fail("too many images; restart the server");
  if (entries_.size() == kMostImageKeys) {
    drop_rows(entries_.front());
    by_digest_.erase(entries_.front().digest);
    entries_.pop_front();
  }
  by_digest_[digest] = entries_.insert(entries_.end(), {digest, --last_key_, nullptr});
  return entries_.back();
}

void ImageCache::drop_rows(Entry& entry) {
  if (entry.rows) bytes_ -= entry.rows->size() * sizeof(float);
  entry.rows = nullptr;
}

Token ImageCache::key(const vision::PreparedImage& image) { return touch(image.digest).key; }

ImageRows ImageCache::find(const vision::PreparedImage& image) { return touch(image.digest).rows; }

bool ImageCache::is_encoding(const vision::PreparedImage& image) const {
  return encoding_ && encoding_digest_ == image.digest;
}

bool ImageCache::encode(const ImagePointer& image, Compute& compute) {
  if (!is_encoding(*image)) {
    drop_encoding();
    encoding_ = vision_->begin(image);
    encoding_digest_ = image->digest;
  }
  // Held here, so that a step that throws is never continued.
  std::unique_ptr<vision::Encoding> encoding = std::move(encoding_);
  if (!encoding->step(compute)) {
    encoding_ = std::move(encoding);
    return false;
  }
  ImageRows rows = std::make_shared<std::vector<float>>(encoding->take_rows());
  if (rows->size() != image->rows * width_) {
    fail("the projector gave {} values for {} rows of {}", rows->size(), image->rows, width_);
  }
  Entry& newest = touch(image->digest);
  drop_rows(newest);
  bytes_ += rows->size() * sizeof(float);
  for (auto old = entries_.begin(); old != entries_.end() && bytes_ > budget_bytes_; ++old) {
    drop_rows(*old);
  }
  newest.rows = std::move(rows);
  return true;
}

}  // namespace lathe
