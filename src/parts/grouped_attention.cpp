#include "parts/grouped_attention.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "device/image_spans.h"
#include "parts/two_way_attention.h"

namespace lathe {
namespace {

CachedHeads find_cached_heads(const GroupedAttention& part, const PartLoader& loader) {
  const auto found = loader.streams.find(part.kv_from ? part.kv_from.get() : &part);
  if (found == loader.streams.end()) {
    fail(
        "layers that share a KV cache must be on one device; change --layer-split, --tensor-split "
        "or --n-gpu-layers");
  }
  return {part.shape, found->second.at(0), found->second.at(1)};
}

// Those of a looped model that left at an earlier loop, and so were dropped before the first block.
std::vector<Row> skipped_rows(const Batch& batch) {
  const std::vector<Row>& all = batch.pass().rows;
  std::vector<Row> skipped;
  for (uint32_t i = 0; batch.rows().size() < all.size() && i < all.size(); ++i) {
    if (!std::binary_search(batch.sources().begin(), batch.sources().end(), i))
      skipped.push_back(all[i]);
  }
  return skipped;
}

std::vector<uint32_t> last_seen_with_images(const Batch& batch) {
  std::vector<uint32_t> last;
  last.reserve(batch.rows().size());
  for (const Row& row : batch.rows()) {
    const uint32_t rest =
        rest_of_whole_image(batch.pass().sequences[row.sequence].images, row.position);
    last.push_back(rest == 0 ? row.position : row.position + rest - 1);
  }
  return last;
}

}  // namespace

std::vector<StreamShape> head_streams(const AttentionShape& shape, size_t window,
                                      CacheTypes types) {
  return {{shape.kv_heads * cached_bytes(types.keys, shape.head_size), window, types.keys},
          {shape.kv_heads * cached_bytes(types.values, shape.head_size), window, types.values}};
}

std::vector<StreamShape> GroupedAttention::streams(CacheTypes types) const {
  return kv_from || is_two_way ? std::vector<StreamShape>() : head_streams(shape, window, types);
}

std::unique_ptr<LoadedPart> GroupedAttention::load(PartLoader& loader) const {
  if (is_two_way) return load_two_way(*this, loader);
  return std::make_unique<LoadedAttention>(*this, loader);
}

LoadedAttention::LoadedAttention(const GroupedAttention& part, PartLoader& loader)
    : LoadedAttention(part, loader, find_cached_heads(part, loader)) {}

LoadedAttention::LoadedAttention(const GroupedAttention& part, PartLoader& loader,
                                 const CachedHeads& cached)
    : cached_(cached),
      softmax_{part.scale.value_or(1 / std::sqrt(static_cast<float>(part.shape.head_size))),
               part.window},
      rope_(part.rope ? loader.rope(*part.rope) : nullptr),
      query_outputs_(part.query_outputs()),
      temperature_(part.temperature),
      sees_whole_images_(part.sees_whole_images),
      query_(loader.linear(part.query)),
      key_(loader.linear(part.key)),
      value_(loader.linear(part.value)),
      output_(loader.linear(part.output)),
      gate_(loader.linear(part.gate)),
      query_norm_(loader.norm(part.query_norm)),
      key_norm_(loader.norm(part.key_norm)),
      value_norm_(loader.norm(part.value_norm)),
      mixed_norm_(loader.norm(part.mixed_norm)),
      sinks_(loader.device, part.sinks.values()) {
  softmax_.sinks = sinks_.rows;
}

void LoadedAttention::add_to(Branch& branch) {
  Batch& batch = branch.batch;
  Rows projected = batch.scratch(query_outputs_);
  if (key_) {
    store(branch, projected);
    branch.finish_storing({&projected});
  } else {
    branch.device.project(branch.input(), {{*query_, projected}});
  }
  const size_t width = cached_.shape.query_width();
  const Rows queries = projected.columns(0, width);
  turn(batch, queries, query_norm_.get());
  if (temperature_) heat(batch, queries);
  attend(branch, queries);
  if (query_outputs_ > width) branch.device.gate_heads(queries, projected.columns(width, width));
  if (gate_) {
    const Rows logits = batch.scratch(width);
    branch.device.project(branch.input(), {{*gate_, logits}});
    branch.device.gate_heads(queries, logits);
  }
  branch.add_product({queries, mixed_norm_.get()}, *output_);
}

void LoadedAttention::turn(Batch& batch, Rows heads, const Norm* norm) const {
  if (norm == nullptr && !rope_) return;
  batch.device.rotate(heads, {cached_.shape.head_size, norm}, batch.angles(rope_.get()));
}

// Also computes the queries, which share the input.
void LoadedAttention::store(Branch& branch, Rows queries) {
  Batch& batch = branch.batch;
  const Rows keys = batch.scratch(cached_.shape.kv_width());
  const Rows values = batch.scratch(cached_.shape.kv_width());
  if (value_) {
    branch.device.project(branch.input(), {{*query_, queries}, {*key_, keys}, {*value_, values}});
  } else {
    branch.device.project(branch.input(), {{*query_, queries}, {*key_, keys}});
    branch.device.copy(keys, values);
  }
  if (value_norm_) branch.device.rotate(values, {cached_.shape.head_size, value_norm_.get()}, {});
  turn(batch, keys, key_norm_.get());
  store_heads(branch, keys, values);
}

void LoadedAttention::store_heads(Branch& branch, Rows keys, Rows values) {
  const Batch& batch = branch.batch;
  branch.device.store_heads(cached_, batch.places(), keys, values);
  // Later tokens see the keys and values of the loop where a skipped row left.
  branch.device.repeat_last_loop(cached_, batch.places_of(skipped_rows(batch)));
}

void LoadedAttention::heat(Batch& batch, Rows queries) const {
  std::vector<float> factors;
  for (const Row& row : batch.rows()) {
    const size_t periods = row.position / temperature_->period;
    factors.push_back(1 + temperature_->strength * std::log1p(static_cast<float>(periods)));
  }
  batch.device.scale(queries, factors);
}

void LoadedAttention::attend(Branch& branch, Rows queries) {
  const std::vector<uint32_t> last_seen =
      sees_whole_images_ ? last_seen_with_images(branch.batch) : std::vector<uint32_t>();
  Softmax softmax = softmax_;
  softmax.last_seen = last_seen;
  branch.device.attend(cached_, branch.batch.places(), softmax, queries, queries);
}

}  // namespace lathe
