#include "engine/schedule/sequence.h"

#include <algorithm>

#include "device/image_spans.h"

namespace lathe {

void Sequence::guess(size_t position, Token token) {
  if (position < tokens_.size() && tokens_[position] == token) return;
  rewind(position);
  tokens_.push_back(token);
  ++drafts_;
}

void Sequence::commit(Token token) {
  guess(committed(), token);
  --drafts_;
}

void Sequence::rewind(size_t length) {
  drafts_ -= tokens_.size() - length;
  tokens_.resize(length);
  frontier_.rewind(length);
  first_readout_ = std::min(first_readout_, length);
}

void Sequence::read_out_from(size_t position) {
  frontier_.rewind(position);
  first_readout_ = position;
}

void Sequence::forget_progress() {
  lease_ = {};
  frontier_ = {};
  sent_state_ = {};
  unrecorded_snapshots_.clear();
}

// A pass that is in flight may yet change the drafts.
size_t Sequence::ready() const {
  if (restoring || leaving) return 0;
  for (const Range& range : absent) {
    if (range.end > frontier_.complete()) return std::min(range.begin, tokens_.size());
  }
  return frontier_.in_flight() ? committed() : tokens_.size();
}

size_t Sequence::image_rows_due() const {
  return frontier_.begun() < ready() ? rest_of_whole_image(images, frontier_.begun()) : 0;
}

}  // namespace lathe
