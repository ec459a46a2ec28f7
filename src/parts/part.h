#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "parts/batch.h"
#include "parts/rope.h"

namespace lathe {

class Part;

// Takes parts' weights to a device, and tells them where their streams and states lie in its cache.
// A part of a repeated block has them for one round after another.
struct PartLoader {
  Device& device;
  const Placement& placement;
  std::map<const Part*, std::vector<Stream>> streams = {};
  std::map<const Part*, std::vector<State>> states = {};
  std::vector<std::shared_ptr<const Rope>> ropes = {};

  // These two give null for weights that are absent.
  std::unique_ptr<Norm> norm(const NormWeights& weights) const {
    return weights ? device.load_norm(weights) : nullptr;
  }
  std::unique_ptr<Linear> linear(const LinearWeights& weights) const {
    return weights.matrix ? device.load_linear(weights, placement) : nullptr;
  }
  // Parts with equal settings get the same one.
  std::shared_ptr<const Rope> rope(const RopeSettings& settings);
};

// What a connection makes of the residual streams, in working memory.
struct Mixed {
  Rows input;    // as wide as one stream
  Rows weights;  // see `StreamMixing::spread`
};

class LoadedConnection {
 public:
  virtual ~LoadedConnection() = default;
  virtual Mixed mix(Batch& batch) = 0;
};

// How a model with several residual streams mixes them into a part's input, and spreads its output
// back over them.
class Connection {
 public:
  virtual ~Connection() = default;
  virtual std::unique_ptr<LoadedConnection> load(const PartLoader& loader) const = 0;
};

// A part's view of a batch: it reads the normalised residual stream, and adds to an output.
class Branch {
 public:
  // With a norm `after`, the output is normalised before it joins the residual stream.
  Branch(Batch& of, const Norm* before, const Norm* after, bool stores_last,
         LoadedConnection* connection = nullptr);

  Input input() const { return {mixed_ ? mixed_->input : batch.x, before_}; }
  // The same with its norm applied, if it has one. It must not be changed.
  Rows normalised_input() const;
  // Call once the rows' state is in the cache. If no later part has any, most rows of a prompt have
  // done their work, and are dropped from the batch and from `beside`.
  void finish_storing(std::vector<Rows*> beside = {});
  Rows output();
  void add_product(const Input& input, const Linear& linear) {
    device.project(input, {{linear, output(), /*accumulates=*/true}});
  }
  // Call last.
  void join();

  Batch& batch;
  Device& device;

 private:
  const Norm* before_;
  const Norm* after_;
  bool stores_last_;
  std::optional<Mixed> mixed_;
  Rows apart_;
};

class LoadedPart {
 public:
  virtual ~LoadedPart() = default;
  virtual void add_to(Branch& branch) = 0;
};

// What a model's parts cost beside reading their weights.
struct PartCosts {
  size_t experts = 0;  // routed ones
  // Multiply-adds of attention for one token: for each position that it sees, of at most
  // `most_seen`, and for each earlier position once there are more.
  size_t per_seen = 0;
  size_t most_seen = SIZE_MAX;
  size_t per_indexed = 0;
};

// A mixer or a feed-forward as a checkpoint describes it: its settings and its declared weights.
class Part {
 public:
  virtual ~Part() = default;

  // What it keeps in the cache for each position.
  virtual std::vector<StreamShape> streams(CacheTypes /*types*/) const { return {}; }
  // What it keeps for a whole sequence. A looped model can have none.
  virtual std::vector<StateShape> states() const { return {}; }
  // An earlier part whose streams it reads, and which must so lie on the same stage.
  virtual const Part* shares_streams_of() const { return nullptr; }
  virtual void add_costs(PartCosts& /*costs*/) const {}
  virtual std::unique_ptr<LoadedPart> load(PartLoader& loader) const = 0;
};

// x += after(part(before(x))), where the norms may be absent. A connection, if there is one, stands
// for x and for the sum.
struct Residual {
  template <class Kind>
  Residual(const NormWeights& norm_before, Kind kind, const NormWeights& norm_after = {})
      : before(norm_before),
        part(std::make_shared<const Kind>(std::move(kind))),
        after(norm_after) {}

  NormWeights before;
  std::shared_ptr<const Part> part;
  NormWeights after;
  std::shared_ptr<const Connection> connection;
};

// One layer of a model: usually a mixer, and then a feed-forward.
using Block = std::vector<Residual>;

}  // namespace lathe
