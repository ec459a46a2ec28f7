#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "device/device.h"
#include "parts/text_cache.h"

namespace lathe {

class Rope;

// What one stage hands to the next, as plain data.
struct Activations {
  std::vector<uint32_t> rows;  // of the pass: those that are still needed, in ascending order
  std::vector<float> residual;
  std::vector<float> hidden_states;
  std::vector<std::vector<float>> sides;  // by slot; empty where unused
};

// Some of a batch's rows.
struct RowSubset {
  std::vector<Row> rows;
  std::vector<RowMove> moves;  // from their places in the batch to their places here

  std::vector<RowMove> moves_back() const;
  // The same positions, one loop earlier.
  std::vector<Row> loop_before() const;
};

// The rows of a pass on their way through one stage's blocks, and the memory that they need there.
// It holds all that a block may need of an earlier one, and nothing from one pass to the next.
class Batch {
 public:
  Batch(Device& on, KvCache& cache, size_t width, size_t streams = 1);

  // With all rows of the pass, for the embedding to fill. The pass must outlive their way.
  void begin(const Pass& pass);
  // With what an earlier stage left of them.
  void resume(const Pass& pass, const Activations& activations);
  Activations hand_over(bool with_sides);
  // With the rows as they are, for a copy of the pass that began last.
  void carry_on(const Pass& pass) { pass_ = &pass; }

  size_t width() const { return width_; }  // of one residual stream
  const Pass& pass() const { return *pass_; }
  // These three are by row of `x`.
  std::span<const Row> rows() const { return rows_; }
  std::span<const uint32_t> sources() const { return sources_; }  // indexes into the pass's rows
  Places places() const { return places_of(rows_); }
  Places places_of(std::span<const Row> rows) const { return {cache_, rows}; }

  RowSubset subset(const std::function<bool(const Row& row)>& is_member) const;
  RowSubset rows_of_later_loops() const {
    return subset([](const Row& row) { return row.loop > 0; });
  }
  // Drops the other rows, here and in `beside`.
  void keep(const std::function<bool(size_t row)>& is_kept, const std::vector<Rows*>& beside = {});
  // Keeps the rows that are read out or go round again.
  void keep_wanted(const std::vector<Rows*>& beside = {});

  // Working memory, which is valid until `free_scratch`.
  Rows scratch(size_t count, size_t width);
  Rows scratch(size_t width) { return scratch(x.count, width); }
  void free_scratch();
  // A copy of some rows in working memory, and the way back.
  Rows gather(Rows from, const RowSubset& subset);
  void scatter(Rows from, const RowSubset& subset, Rows to) {
    device.copy_rows(from, subset.moves_back(), to);
  }

  // Computed once for all layers that share the RoPE. Of width 0 for none.
  Rows angles(const Rope* rope);

  // Rows beside the residual stream that one part leaves for later ones. None until they are
  // filled.
  Rows side(size_t slot) const { return slot < sides_.size() ? sides_[slot].rows : Rows(); }
  Rows fill_side(size_t slot, size_t width);

  Device& device;
  TextCache texts{device};
  Rows x;              // the residual stream, or several side by side
  Rows hidden_states;  // one for each row of the pass that asks for one
  size_t round = 0;    // how often these rows have been through this block before

 private:
  struct Held {
    std::unique_ptr<Buffer> memory;
    Rows rows = {};  // none unless it is in use
    size_t capacity = 0;
  };

  void select(const Pass& pass, std::vector<uint32_t> sources);
  Rows reserve(Held& held, size_t count, size_t width);

  KvCache& cache_;
  size_t width_;
  size_t streams_;
  const Pass* pass_ = nullptr;
  std::vector<uint32_t> sources_;
  std::vector<Row> rows_;
  Held residual_, hidden_states_;
  std::vector<Held> scratch_, sides_;
  std::map<const Rope*, Held> angles_;
};

}  // namespace lathe
