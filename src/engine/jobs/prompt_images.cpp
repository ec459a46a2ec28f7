#include "engine/jobs/prompt_images.h"

#include <algorithm>

namespace lathe {
namespace {

void require_one_pass(const vision::PreparedImage& image, const Request& request,
                      size_t batch_size) {
  if (image.rows > batch_size) {
    throw RequestError("messages",
                       fmt::format("this model needs all {0} tokens of an image in one batch, but "
                                   "the batch size is {1}; start it with --batch-size {0} or more",
                                   image.rows, batch_size));
  }
  if (request.score_prompt) {
    throw RequestError("messages",
                       "this model cannot give log-probabilities for a prompt with images, because "
                       "its attention within an image is not causal");
  }
}

}  // namespace

PromptImages::PromptImages(const Request& request, const vision::Vision* vision,
                           size_t batch_size) {
  if (request.images.empty()) return;
  if (vision == nullptr) {
    throw RequestError("messages",
                       "this model cannot see images; give it a projector with --mmproj");
  }
  std::vector<uint32_t> places;
  const Token placeholder = vision->placeholder();
  for (uint32_t position = 0; position < request.prompt.size(); ++position) {
    if (request.prompt[position] == placeholder) places.push_back(position);
  }
  size_t rows = 0;
  for (const ImagePointer& image : request.images) {
    if (!image || image->rows == 0) throw RequestError("messages", "an image is empty");
    if (image->is_whole) require_one_pass(*image, request, batch_size);
    rows += image->rows;
  }
  if (rows != places.size()) {
    throw RequestError("messages",
                       fmt::format("the images take {} tokens, but the prompt has {} placeholder "
                                   "tokens for them; the chat template may have "
                                   "dropped or repeated an image",
                                   rows, places.size()));
  }
  const uint32_t* next = places.data();
  for (const ImagePointer& image : request.images) {
    placed_.push_back({{image, request.owner}, std::vector<uint32_t>(next, next + image->rows)});
    next += image->rows;
  }
}

// Which of its rows a position has follows from the keys before it, so the key alone is enough.
void PromptImages::mark(Sequence& sequence, ImageCache& cache) {
  for (Placed& placed : placed_) {
    placed.key = cache.key(placed.owned);
    for (const uint32_t position : placed.positions) sequence.replace(position, placed.key);
    sequence.absent.push_back(placed.range());
    const vision::PreparedImage& image = *placed.owned.image;
    if (image.columns == 0 && !image.is_whole) continue;
    sequence.images.push_back({placed.positions.front(), static_cast<uint32_t>(image.rows),
                               static_cast<uint32_t>(image.columns), image.is_whole});
  }
}

const OwnedImage* PromptImages::gather(Sequence& sequence, ImageCache& cache, size_t ahead) {
  const size_t complete = sequence.frontier().complete();
  const OwnedImage* missing = nullptr;
  sequence.absent.clear();
  for (Placed& placed : placed_) {
    const Sequence::Range range = placed.range();
    if (range.end <= complete || range.begin >= complete + ahead) {
      placed.rows = nullptr;
    } else if (!placed.rows) {
      placed.rows = cache.find(placed.owned);
      if (!placed.rows && missing == nullptr) missing = &placed.owned;
    }
    if (!placed.rows) sequence.absent.push_back(range);
  }
  return missing;
}

std::span<const float> PromptImages::row(size_t position) const {
  const auto lies_before = [&](const Placed& each) { return each.range().end <= position; };
  const Placed& placed = *std::partition_point(placed_.begin(), placed_.end(), lies_before);
  const std::vector<uint32_t>& positions = placed.positions;
  const size_t index =
      std::lower_bound(positions.begin(), positions.end(), position) - positions.begin();
  const size_t width = placed.rows->size() / positions.size();
  return std::span(*placed.rows).subspan(index * width, width);
}

std::map<Token, std::string> PromptImages::digests() const {
  std::map<Token, std::string> by_key;
  for (const Placed& placed : placed_) by_key[placed.key] = placed.owned.image->digest;
  return by_key;
}

}  // namespace lathe
