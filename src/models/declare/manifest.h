#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "device/weight.h"
#include "formats/checkpoint.h"
#include "models/declare/arrangement.h"

namespace lathe {

// One thing as each container calls it.
struct Name {
  std::string gguf;
  std::string folder;

  const std::string& in(Container container) const {
    return container == Container::kGguf ? gguf : folder;
  }
  // Nothing for what lies outside the blocks.
  std::optional<size_t> layer() const;
  Name operator+(const Name& suffix) const { return {gguf + suffix.gguf, folder + suffix.folder}; }
  // The tensors of the module of this name.
  Name weight() const { return *this + Name{".weight", ".weight"}; }
  Name bias() const { return *this + Name{".bias", ".bias"}; }
};

// The weights that a family asks of a checkpoint, each checked for its shape as it is declared.
class Manifest {
 public:
  struct Entry {
    Name name;
    Weight weight;
    std::vector<size_t> shape;
    Stored in_gguf = {};         // whichever container this is
    bool keeps_floats = false;   // small and sensitive, so never quantised
    float share = 1;             // of it that one token reads
    bool is_stacked = false;     // a folder's tensor that a GGUF holds in one of the `stacks`
    bool is_rearranged = false;  // its stacks do not take the rows as they lie
  };

  // A GGUF's tensor of three dimensions, as a folder's matrices make it up.
  struct Stack {
    std::string gguf_name;
    WeightStack weights;
    bool is_table = false;  // it has two instead, and the matrices' rows follow one another
    bool keeps_floats = false;
    bool is_side_by_side = false;  // it has two instead, and each row goes through all matrices
  };

  explicit Manifest(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  Weight require(const Name& name, const std::vector<size_t>& shape,
                 const Arrangement& arrangement = {});
  // For one that is small and sensitive, and so is never quantised.
  Weight require_floats(const Name& name, const std::vector<size_t>& shape,
                        const Arrangement& arrangement = {}) {
    Weight weight = require(name, shape, arrangement);
    keep_floats();
    return weight;
  }
  Weight optional(const Name& name, const std::vector<size_t>& shape,
                  const Arrangement& arrangement = {});

  // A norm's gain, which a folder stores less `folder_offset` and a GGUF as it is.
  Weight require_gain(const Name& name, size_t size, float folder_offset);

  // An absent weight that shares the stored values of `twin`, which is declared. The two part ways
  // if an adapter changes either.
  Weight tie(const Name& name, const Name& twin);

  // `count` matrices: one tensor in a GGUF, and in a folder one for each, with its number in place
  // of the "{}" in the name if that has one.
  WeightStack require_stack(const Name& name, size_t count, size_t rows, size_t columns,
                            float share = 1);
  // A tensor that holds two stacks by turns: the first part's `rows`, and then the second's.
  // Those of a folder go into a GGUF apart, under the two names.
  struct StackPart {
    std::string gguf_name;
    size_t rows;
    bool transposed = false;
  };
  std::array<WeightStack, 2> require_stack_pair(const Name& name, const std::vector<size_t>& shape,
                                                const std::array<StackPart, 2>& parts,
                                                float share = 1);
  // A folder's tensor of `count` matrices, whose outputs belong to the named stacks by turns.
  // Where a name repeats, each of the GGUF's matrices has those outputs one after the other.
  std::vector<WeightStack> require_interleaved(const Name& name,
                                               const std::vector<std::string>& gguf_names,
                                               size_t count, size_t outputs, size_t inputs,
                                               bool transposed, float share);
  // A table of at least that many rows, of which a token reads a few. A folder may cut it into
  // shards, whose number follows ".shard_" in the module's name.
  WeightStack require_table(const Name& module, size_t least_rows, size_t columns);
  // A GGUF's small matrix of floats, whose rows a folder keeps in other tensors of `folder_shape`.
  struct FolderRow {
    std::string tensor;
    size_t row;
  };
  WeightStack require_rows(const std::string& gguf_name, const std::vector<FolderRow>& rows,
                           const std::vector<size_t>& folder_shape);
  // Two of a folder's matrices, which a GGUF holds side by side under the first one's name.
  std::array<Weight, 2> require_halves(const Name& left, const std::string& right,
                                       const std::vector<size_t>& shape);
  bool has(const Name& name) const {
    return checkpoint_.find(name.in(checkpoint_.container())) != nullptr;
  }

  // Allows tensors whose names begin so, which the model does not need.
  void spare(const Name& prefix) { spare_prefixes_.push_back(prefix); }
  bool is_spare(std::string_view name, Container container) const;
  std::vector<const Tensor*> spare_tensors() const;

  // As it was declared, or as `tie` left it.
  Weight declared(const Name& name) { return entry(name).weight; }

  // Replaces the last weight that was declared for the same tensor.
  void amend(const Weight& weight);
  // Marks the weight that was declared last.
  void keep_floats() { entries_.back().keeps_floats = true; }
  // Says that the weight is a table, of which a token reads one row.
  void look_up_only(const Name& name) { entry(name).share = 0; }

  // Says that a token goes through a layer's weights that many times.
  void read_repeatedly(size_t layer, size_t times);

  // Throws if the checkpoint has a tensor that nothing asked for: ignoring it would give fluent
  // but wrong text.
  void refuse_undeclared() const;

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Stack>& stacks() const { return stacks_; }

 private:
  Entry& entry(const Name& name);
  const Tensor& require_stacked(const Name& name, const std::vector<size_t>& shape, float share);
  std::vector<const Tensor*> undeclared() const;

  const Checkpoint& checkpoint_;
  std::vector<Entry> entries_;
  std::vector<Stack> stacks_;
  std::unordered_set<const Tensor*> used_;
  std::vector<Name> spare_prefixes_;
};

}  // namespace lathe
