#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "layers/weight.h"

namespace lathe {

// One thing as each container calls it.
struct Name {
  std::string gguf;
  std::string folder;

  const std::string& in(Container container) const {
    return container == Container::kGguf ? gguf : folder;
  }
  Name operator+(const Name& suffix) const { return {gguf + suffix.gguf, folder + suffix.folder}; }
};

// The weights that a family asks of a checkpoint, each checked for its shape as it is declared.
class Manifest {
 public:
  struct Entry {
    Name name;
    Weight weight;
    size_t gguf_paired_head_size;  // see `Weight`; holds for a GGUF, whichever container this is
    bool keeps_floats = false;     // small and sensitive, so never quantised
  };

  explicit Manifest(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  Weight require(const Name& name, const std::vector<size_t>& shape,
                 size_t gguf_paired_head_size = 0);
  Weight optional(const Name& name, const std::vector<size_t>& shape,
                  size_t gguf_paired_head_size = 0);

  // An absent weight that shares the stored values of `twin`, which is declared. The two part ways
  // if an adapter changes either.
  Weight tie(const Name& name, const Name& twin);

  // As it was declared, or as `tie` left it.
  Weight declared(const Name& name) { return entry(name).weight; }

  // Replaces the last weight that was declared for the same tensor.
  void amend(const Weight& weight);
  // Marks the weight that was declared last.
  void keep_floats() { entries_.back().keeps_floats = true; }

  // Throws if the checkpoint has a tensor that nothing asked for: ignoring it would give fluent
  // but wrong text.
  void refuse_undeclared() const;

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  Entry& entry(const Name& name);

  const Checkpoint& checkpoint_;
  std::vector<Entry> entries_;
};

}  // namespace lathe
