#include "parts/batch.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "parts/rope.h"

namespace lathe {

std::vector<RowMove> RowSubset::moves_back() const {
  std::vector<RowMove> back = moves;
  for (RowMove& move : back) std::swap(move.from, move.to);
  return back;
}

std::vector<Row> RowSubset::loop_before() const {
  std::vector<Row> earlier = rows;
  for (Row& row : earlier) --row.loop;
  return earlier;
}

Batch::Batch(Device& on, KvCache& cache, size_t width, size_t streams)
    : device(on), cache_(cache), width_(width), streams_(streams) {}

Rows Batch::reserve(Held& held, size_t count, size_t width) {
  if (!held.memory) held.memory = device.new_buffer();
  held.capacity = std::max(held.capacity, count * width);
  return held.rows = held.memory->reserve(count, width);
}

void Batch::select(const Pass& pass, std::vector<uint32_t> sources) {
  pass_ = &pass;
  cache_.bind(pass.sequences);
  texts.forget_rows();
  sources_ = std::move(sources);
  rows_.clear();
  for (const uint32_t source : sources_) rows_.push_back(pass.rows.at(source));
  x = reserve(residual_, rows_.size(), streams_ * width_);
  const auto asks = [](const Row& row) { return row.hidden_layer != Row::kNoLayer; };
  hidden_states =
      reserve(hidden_states_, std::count_if(pass.rows.begin(), pass.rows.end(), asks), width_);
  for (Held& side : sides_) side.rows = {};
  for (auto& [rope, angles] : angles_) angles.rows = {};
  free_scratch();
}

void Batch::begin(const Pass& pass) {
  std::vector<uint32_t> all(pass.rows.size());
  std::iota(all.begin(), all.end(), 0);
  select(pass, std::move(all));
}

void Batch::resume(const Pass& pass, const Activations& activations) {
  select(pass, activations.rows);
  if (activations.residual.size() != x.count * x.width ||
      activations.hidden_states.size() != hidden_states.count * width_) {
    fail("a pipeline stage passed on activations of the wrong size");
  }
  device.upload(activations.residual, x);
  device.upload(activations.hidden_states, hidden_states);
  for (size_t slot = 0; slot < activations.sides.size() && x.count > 0; ++slot) {
    const std::vector<float>& values = activations.sides[slot];
    if (!values.empty()) device.upload(values, fill_side(slot, values.size() / x.count));
  }
}

Activations Batch::hand_over(bool with_sides) {
  Activations activations{sources_, device.download(x), device.download(hidden_states), {}};
  if (!with_sides) return activations;
  for (const Held& side : sides_) activations.sides.push_back(device.download(side.rows));
  return activations;
}

RowSubset Batch::subset(const std::function<bool(const Row& row)>& is_member) const {
  RowSubset members;
  for (uint32_t row = 0; row < rows_.size(); ++row) {
    if (!is_member(rows_[row])) continue;
    members.moves.push_back({row, static_cast<uint32_t>(members.rows.size())});
    members.rows.push_back(rows_[row]);
  }
  return members;
}

void Batch::keep(const std::function<bool(size_t row)>& is_kept, const std::vector<Rows*>& beside) {
  std::vector<RowMove> moves;
  uint32_t kept = 0;
  for (uint32_t row = 0; row < rows_.size(); ++row) {
    if (!is_kept(row)) continue;
    if (kept != row) moves.push_back({row, kept});
    ++kept;
  }
  if (kept == rows_.size()) return;
  for (const RowMove& move : moves) {
    sources_[move.to] = sources_[move.from];
    rows_[move.to] = rows_[move.from];
  }
  sources_.resize(kept);
  rows_.resize(kept);
  const auto close_up = [&](Rows& rows) {
    if (rows.count == 0) return;
    device.copy_rows(rows, moves, rows);
    rows.count = kept;
  };
  close_up(x);
  for (Rows* rows : beside) close_up(*rows);
  for (Held& side : sides_) close_up(side.rows);
  for (auto& [rope, angles] : angles_) close_up(angles.rows);
}

void Batch::keep_wanted(const std::vector<Rows*>& beside) {
  const auto is_wanted = [this](size_t index) {
    const Row& row = rows_[index];
    return row.readout != Readout::kNone || row.hidden_layer != Row::kNoLayer ||
           !pass_->at_last_loop(row);
  };
  keep(is_wanted, beside);
}

// The smallest free buffer that is large enough, or else the largest, which then grows.
Rows Batch::scratch(size_t count, size_t width) {
  const size_t size = count * width;
  if (size == 0) return {{}, count, width};
  const auto rank = [size](const Held& held) {
    const bool fits = held.capacity >= size;
    return std::tuple(held.rows.count > 0, !fits, fits ? held.capacity : size - held.capacity);
  };
  const auto best =
      std::min_element(scratch_.begin(), scratch_.end(),
                       [&](const Held& a, const Held& b) { return rank(a) < rank(b); });
  const bool is_free = best != scratch_.end() && best->rows.count == 0;
  return reserve(is_free ? *best : scratch_.emplace_back(), count, width);
}

void Batch::free_scratch() {
  for (Held& held : scratch_) held.rows = {};
}

Rows Batch::gather(Rows from, const RowSubset& subset) {
  const Rows out = scratch(subset.rows.size(), from.width);
  device.copy_rows(from, subset.moves, out);
  return out;
}

Rows Batch::angles(const Rope* rope) {
  if (rope == nullptr) return {};
  Held& held = angles_[rope];
  if (held.rows.count == 0)
    rope->write_angles(device, *pass_, rows_, reserve(held, x.count, rope->channels()));
  return held.rows;
}

Rows Batch::fill_side(size_t slot, size_t width) {
  if (slot >= sides_.size()) sides_.resize(slot + 1);
  return reserve(sides_[slot], x.count, width);
}

}  // namespace lathe
