#include "engine/jobs/image_cache.h"

#include <limits>
#include <utility>

#include "base/error.h"

namespace lathe {
namespace {

// An image that was forgotten gets a new key, and so only misses its old pages.
constexpr size_t kMostImageKeys = 16384;

}  // namespace

ImageCache::Entry& ImageCache::touch(const std::string& name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) {
    entries_.splice(entries_.end(), entries_, found->second);
    return entries_.back();
  }
  if (last_key_ == std::numeric_limits<Token>::min())
    fail("the ids for distinct images have run out; restart the server");
  if (entries_.size() == kMostImageKeys) {
    drop_rows(entries_.front());
    by_name_.erase(entries_.front().name);
    entries_.pop_front();
  }
  by_name_[name] = entries_.insert(entries_.end(), {name, --last_key_, nullptr});
  return entries_.back();
}

void ImageCache::drop_rows(Entry& entry) {
  if (entry.rows) bytes_ -= entry.rows->size() * sizeof(float);
  entry.rows = nullptr;
}

Token ImageCache::key(const OwnedImage& image) { return touch(image.name).key; }

ImageRows ImageCache::find(const OwnedImage& image) { return touch(image.name).rows; }

bool ImageCache::is_encoding(const OwnedImage& image) const {
  return encoding_ && encoding_name_ == image.name;
}

bool ImageCache::encode(const OwnedImage& image, Device& device) {
  if (!is_encoding(image)) {
    drop_encoding();
    encoding_ = vision_->begin(image.image);
    encoding_name_ = image.name;
  }
  // Held here, so that a step that throws is never continued.
  std::unique_ptr<vision::Encoding> encoding = std::move(encoding_);
  if (!encoding->step(device)) {
    encoding_ = std::move(encoding);
    return false;
  }
  ImageRows rows = std::make_shared<std::vector<float>>(encoding->take_rows());
  if (rows->size() != image.image->rows * width_) {
    fail("the projector gave {} values for {} rows of {}", rows->size(), image.image->rows, width_);
  }
  Entry& newest = touch(image.name);
  drop_rows(newest);
  bytes_ += rows->size() * sizeof(float);
  for (auto old = entries_.begin(); old != entries_.end() && bytes_ > budget_bytes_; ++old) {
    drop_rows(*old);
  }
  newest.rows = std::move(rows);
  return true;
}

}  // namespace lathe
