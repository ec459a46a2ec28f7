#include "models/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "models/adapter_fit.h"

namespace lathe {

Weight Manifest::optional(const Name& name, const std::vector<size_t>& shape,
                          size_t gguf_paired_head_size) {
  const Tensor* tensor = checkpoint_.find(name.in(checkpoint_.container()));
  if (tensor == nullptr) return {};
  if (tensor->shape != shape) {
    fail(
        "{}: tensor {} has the shape [{}], but the model's settings call for [{}]; the settings "
        "and the weights do not belong together, so fetch or convert the model again",
        tensor->file->path().string(), tensor->name, fmt::join(tensor->shape, ", "),
        fmt::join(shape, ", "));
  }
  const bool paired = checkpoint_.container() == Container::kGguf;
  const Weight weight = adapt(checkpoint_, name, shape, gguf_paired_head_size,
                              {tensor, paired ? gguf_paired_head_size : 0});
  entries_.push_back({name, weight, gguf_paired_head_size});
  return weight;
}

Weight Manifest::require(const Name& name, const std::vector<size_t>& shape,
                         size_t gguf_paired_head_size) {
  const Weight weight = optional(name, shape, gguf_paired_head_size);
  if (!weight) {
    fail(
        "{}: tensor {} is missing, which a {} model of these settings has; the model is "
        "incomplete or mislabelled, so fetch or convert it again",
        checkpoint_.path().string(), name.in(checkpoint_.container()), checkpoint_.architecture());
  }
  return weight;
}

Manifest::Entry& Manifest::entry(const Name& name) {
  return *std::find_if(entries_.begin(), entries_.end(),
                       [&](const Entry& entry) { return entry.name.gguf == name.gguf; });
}

Weight Manifest::tie(const Name& name, const Name& twin) {
  const Tensor& stored = *checkpoint_.find(twin.in(checkpoint_.container()));
  if (!is_adapted(checkpoint_, name) && !is_adapted(checkpoint_, twin)) return {&stored};
  const Tensor* replacement = tied_replacement(checkpoint_, name, twin);
  const Weight shared{replacement != nullptr ? replacement : &stored};
  entry(twin).weight = adapt(checkpoint_, twin, stored.shape, 0, shared);
  entries_.push_back({name, adapt(checkpoint_, name, stored.shape, 0, shared), 0});
  return entries_.back().weight;
}

void Manifest::amend(const Weight& weight) {
  std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return entry.weight.tensor == weight.tensor;
  })->weight = weight;
}

void Manifest::refuse_undeclared() const {
  std::unordered_set<const Tensor*> declared;
  for (const Entry& entry : entries_) {
    declared.insert(checkpoint_.find(entry.name.in(checkpoint_.container())));
  }
  for (const Tensor& tensor : checkpoint_.tensors()) {
    // Older checkpoints saved their RoPE frequencies, which transformers also computes afresh.
    if (declared.contains(&tensor) || tensor.name.ends_with("rotary_emb.inv_freq")) continue;
    fail(
        "{}: tensor {} has no place in a {} model of these settings; the model is mislabelled, "
        "or a variant that lathe does not run",
        tensor.file->path().string(), tensor.name, checkpoint_.architecture());
  }
}

}  // namespace lathe
