#include "parts/two_way_attention.h"

#include <algorithm>

namespace lathe {
namespace {

class LoadedTwoWay final : public LoadedAttention {
 public:
  LoadedTwoWay(const GroupedAttention& part, PartLoader& loader, CacheLayout layout)
      : LoadedAttention(part, loader, {part.shape, layout.streams().at(0), layout.streams().at(1)}),
        layout_(std::move(layout)),
        reach_(part.window == 0 ? UINT32_MAX : part.window / 2) {
    if (part.window != 0) softmax_.window = reach_ + 1;
  }

 private:
  void store_heads(Branch& branch, Rows keys, Rows values) override {
    Batch& batch = branch.batch;
    branch.device.store_heads(cached_, batch.texts.places(layout_, batch.rows()), keys, values);
  }

  void attend(Branch& branch, Rows queries) override {
    Batch& batch = branch.batch;
    const Places places = batch.texts.places(layout_, batch.rows());
    std::vector<uint32_t> last_seen;
    last_seen.reserve(places.rows.size());
    for (const Row& row : places.rows)
      last_seen.push_back(std::min<size_t>(row.position + reach_, batch.texts.length_of(row) - 1));
    Softmax softmax = softmax_;
    softmax.last_seen = last_seen;
    branch.device.attend(cached_, places, softmax, queries, queries);
  }

  CacheLayout layout_;
  size_t reach_;  // to each side
};

}  // namespace

std::unique_ptr<LoadedPart> load_two_way(const GroupedAttention& part, PartLoader& loader) {
  CacheLayout layout;
  for (const StreamShape& stream : head_streams(part.shape, 0, {})) layout.add(stream);
  return std::make_unique<LoadedTwoWay>(part, loader, std::move(layout));
}

}  // namespace lathe
