#include "parts/index.h"

#include <algorithm>
#include <utility>

namespace lathe {

std::vector<StateShape> Index::states() const {
  if (group == 1) return {};
  const size_t input = pooling_logits.matrix ? 2 * width : width;
  return {{(group - 1) * input, input}};
}

void Index::add_costs(PartCosts& costs) const {
  costs.most_seen = budget;
  costs.per_indexed += heads * width / group;
}

LoadedIndex::LoadedIndex(const Index& index, const Part& owner, std::shared_ptr<const Rope> rope,
                         const PartLoader& loader)
    : heads_(index.heads),
      width_(index.width),
      picked_groups_(index.budget / index.group),
      pairs_neighbours_(index.pairs_neighbours),
      keys_{loader.streams.at(&owner).back(), index.group},
      rope_(std::move(rope)),
      query_(loader.linear(index.query)),
      key_(loader.linear(index.key)),
      head_weights_(loader.linear(index.head_weights)),
      pooling_logits_(loader.linear(index.pooling_logits)),
      pooling_biases_(loader.device, index.pooling_biases.values(), index.width),
      query_norm_(loader.norm(index.query_norm)),
      raw_key_norm_(loader.norm(index.raw_key_norm)),
      key_norm_(loader.norm(index.key_norm)) {
  if (index.group > 1) state_ = loader.states.at(&owner).at(0);
}

// Each key leaves room for its logits.
Product LoadedIndex::key_product(Batch& batch) const {
  return {*key_, batch.scratch(state_ ? state_->input_floats : width_).columns(0, width_)};
}

void LoadedIndex::store(Branch& branch, Rows keys) const {
  Batch& batch = branch.batch;
  if (raw_key_norm_) batch.device.normalize(*raw_key_norm_, keys, keys);
  if (state_) return store_pooled(branch, keys.columns(0, state_->input_floats));
  turn_and_store(batch, batch.rows(), keys, batch.angles(rope_.get()));
}

void LoadedIndex::store_pooled(Branch& branch, Rows inputs) const {
  Batch& batch = branch.batch;
  if (pooling_logits_)
    batch.device.project(branch.input(), {{*pooling_logits_, inputs.columns(width_, width_)}});
  std::vector<Row> starts;  // of the groups that this pass completes
  for (Row row : batch.rows()) {
    if ((row.position + 1) % keys_.group != 0) continue;
    row.position -= keys_.group - 1;
    starts.push_back(row);
  }
  const Rows pooled = batch.scratch(starts.size(), width_);
  batch.device.sparse().pool(*state_, batch.places(), keys_.group, inputs, pooling_biases_.rows,
                             pooled);
  const Rows angles = batch.scratch(starts.size(), rope_ ? rope_->channels() : 0);
  if (rope_) rope_->write_angles(batch.device, batch.pass(), starts, angles);
  turn_and_store(batch, starts, pooled, angles);
}

void LoadedIndex::turn_and_store(Batch& batch, std::span<const Row> rows, Rows keys,
                                 Rows angles) const {
  if (key_norm_ || rope_)
    batch.device.rotate(keys, {width_, key_norm_.get(), 0, pairs_neighbours_}, angles);
  batch.device.sparse().store(keys_, batch.places_of(rows), keys);
}

bool LoadedIndex::is_needed(const Batch& batch) const {
  return std::any_of(batch.rows().begin(), batch.rows().end(), [this](const Row& row) {
    return needs_picks(row.position, keys_.group, picked_groups_);
  });
}

// The references also scale each row's scores by a positive constant, which changes no pick.
void LoadedIndex::pick(Branch& branch, const Input& asking, Rows spare, Rows picks) const {
  Batch& batch = branch.batch;
  Device& device = branch.device;
  const Rows queries = spare.columns(0, query_width());
  device.project(asking, {{*query_, queries}});
  const Rows weights = head_weights_ ? batch.scratch(heads_) : Rows();
  if (head_weights_) device.project(branch.input(), {{*head_weights_, weights}});
  if (query_norm_ || rope_) {
    device.rotate(queries, {width_, query_norm_.get(), 0, pairs_neighbours_},
                  batch.angles(rope_.get()));
  }
  device.sparse().pick(keys_, batch.places(), heads_, queries, weights, picks);
}

}  // namespace lathe
