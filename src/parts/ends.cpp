#include "parts/ends.h"

namespace lathe {
namespace {

Rows mean_of_streams(Batch& batch) {
  const size_t width = batch.width();
  if (batch.x.width == width) return batch.x;
  const Rows mean = batch.scratch(width);
  batch.device.copy(batch.x.columns(0, width), mean);
  for (size_t start = width; start < batch.x.width; start += width) {
    batch.device.add(batch.x.columns(start, width), mean);
  }
  const float share = static_cast<float>(width) / static_cast<float>(batch.x.width);
  batch.device.scale(mean, std::vector(mean.count, share));
  return mean;
}

}  // namespace

void keep_hidden_states(Batch& batch, size_t layers, const Norm* norm) {
  if (batch.hidden_states.count == 0) return;
  const RowSubset asking =
      batch.subset([](const Row& row) { return row.hidden_layer != Row::kNoLayer; });
  std::vector<RowMove> due;
  for (const RowMove& move : asking.moves) {
    if (asking.rows[move.to].hidden_layer == layers) due.push_back(move);
  }
  if (due.empty()) return;
  const Rows mean = mean_of_streams(batch);
  const Rows states = norm == nullptr ? mean : batch.scratch(mean.width);
  if (norm != nullptr) batch.device.normalize(*norm, mean, states);
  batch.device.copy_rows(states, due, batch.hidden_states);
  batch.free_scratch();
}

LoadedEnds::LoadedEnds(const Ends& ends, std::vector<Stream> loop_streams, const PartLoader& loader)
    : embedding_scale_(ends.embedding_scale),
      logit_scale_(ends.logit_scale),
      logit_cap_(ends.logit_cap),
      vocabulary_(ends.head ? ends.head.outputs() : 0),
      embedding_(loader.device.load_embedding(ends.embedding)),
      segments_(loader.device, ends.segments.values(), ends.embedding.inputs()),
      positions_(loader.device, ends.positions.values(), ends.embedding.inputs()),
      embedding_norm_(loader.norm(ends.embedding_norm)),
      loop_(ends.loop ? ends.loop->load(loader.device, std::move(loop_streams)) : nullptr),
      last_mix_(ends.last_mix ? ends.last_mix->load(loader) : nullptr),
      final_norm_(loader.norm(ends.final_norm)),
      head_(ends.head ? loader.device.load_head(ends.head, loader.placement) : nullptr),
      logits_(loader.device.new_buffer()) {}

void LoadedEnds::look_up(Batch& batch, Rows embeddings) const {
  batch.device.embed(*embedding_, batch.rows(), batch.pass().activations, embedding_scale_,
                     embeddings);
}

void LoadedEnds::add_places(Batch& batch) const {
  const auto add = [&](Rows table, const auto& pick) {
    if (table.count == 0) return;
    std::vector<RowMove> moves;
    moves.reserve(batch.x.count);
    for (const Row& row : batch.rows()) {
      moves.push_back({pick(row), static_cast<uint32_t>(moves.size())});
      if (moves.back().from >= table.count) fail("the model has only {} positions", table.count);
    }
    batch.device.add_rows(table, moves, batch.x);
  };
  add(segments_.rows, [&](const Row& row) -> uint32_t {
    const bool is_second = row.position >= batch.pass().sequences[row.sequence].second_text;
    return is_second && segments_.rows.count > 1 ? 1 : 0;
  });
  add(positions_.rows, [](const Row& row) { return row.position; });
}

void LoadedEnds::embed(Batch& batch) {
  const Rows first = batch.x.columns(0, batch.width());
  look_up(batch, first);
  add_places(batch);
  if (embedding_norm_) batch.device.normalize(*embedding_norm_, first, first);
  for (size_t start = first.width; start < batch.x.width; start += first.width) {
    batch.device.copy(first, batch.x.columns(start, first.width));
  }
  if (loop_) loop_->enter(batch, *final_norm_);
  batch.free_scratch();
}

Rows LoadedEnds::read_out(Batch& batch, size_t layers, std::vector<size_t>& loops) {
  const Norm* norm = final_norm_.get();
  if (batch.x.width > batch.width()) {
    const Rows mixed = last_mix_ ? last_mix_->mix(batch).input : mean_of_streams(batch);
    batch.x = {batch.x.address, mixed.count, mixed.width};
    batch.device.copy(mixed, batch.x);
  }
  keep_hidden_states(batch, layers, norm);
  batch.keep([&](size_t index) {
    const Row& row = batch.rows()[index];
    return row.readout != Readout::kNone || !batch.pass().at_last_loop(row);
  });
  for (const Row& row : batch.pass().rows) {
    if (row.readout != Readout::kNone) loops.push_back(row.loop + 1);
  }
  const Rows finished = loop_ ? loop_->leave(batch, *norm, loops) : batch.x;
  if (!head_) {
    if (loops.empty()) return {};
    fail("this model was trained to embed or to rank, and predicts no tokens; use `lathe embed`");
  }
  const Rows logits = logits_->reserve(finished.count, vocabulary_);
  // The cap rounds large logits to ties, which a choice among the uncapped ones would break apart.
  batch.device.read_out(*head_, {finished, norm}, logit_cap_ ? 0 : batch.pass().likeliest(),
                        logits);
  if (logit_scale_ != 1) batch.device.scale(logits, std::vector(logits.count, logit_scale_));
  if (logit_cap_) batch.device.soft_cap(logits, *logit_cap_);
  return logits;
}

}  // namespace lathe
