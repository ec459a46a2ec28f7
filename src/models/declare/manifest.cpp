#include "models/declare/manifest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "formats/adapter.h"
#include "models/declare/adapter_fit.h"
#include "models/declare/missing_tensor.h"

namespace lathe {
namespace {

// "blk.3.attn_qkv.bias" for "blk.3.attn_q.bias" and "attn_qkv".
std::string in_module(std::string name, const std::string& module) {
  const size_t end = name.rfind('.');
  const size_t start = name.rfind('.', end - 1) + 1;
  return name.replace(start, end - start, module);
}

}  // namespace

std::optional<size_t> Name::layer() const {
  size_t number = 0;
  if (std::sscanf(gguf.c_str(), "blk.%zu.", &number) != 1) return std::nullopt;
  return number;
}

Weight Manifest::optional(const Name& name, const std::vector<size_t>& shape,
                          const Arrangement& arrangement) {
  const Tensor* tensor = checkpoint_.find(name.in(checkpoint_.container()));
  Stored stored = arrangement.in(checkpoint_.container());
  const Arrangement::Merged& merged = arrangement.merged;
  if (tensor == nullptr && checkpoint_.container() == Container::kGguf && !merged.module.empty()) {
    tensor = checkpoint_.find(in_module(name.gguf, merged.module));
    stored.rows = stored.rows.within(merged.rows);
    stored.tensor_rows = merged.tensor_rows;
  }
  if (tensor == nullptr) return {};
  if (!is_same_shape(tensor->shape, stored.tensor_shape(shape))) {
    fail(
        "{}: tensor {} has the shape [{}], but the model's settings call for [{}]; the settings "
        "and the weights do not belong together, so fetch or convert the model again",
        tensor->file->path().string(), tensor->name, fmt::join(tensor->shape, ", "),
        fmt::join(stored.tensor_shape(shape), ", "));
  }
  used_.insert(tensor);
  entries_.push_back({name,
                      adapt(checkpoint_, name, shape, arrangement, stored.view(*tensor, shape)),
                      shape, arrangement.gguf});
  return entries_.back().weight;
}

Weight Manifest::require(const Name& name, const std::vector<size_t>& shape,
                         const Arrangement& arrangement) {
  Weight weight = optional(name, shape, arrangement);
  if (!weight) {
    fail<MissingTensor>(
        "{}: tensor {} is missing, which a {} model of these settings has; the model is "
        "incomplete or mislabelled, so fetch or convert it again",
        checkpoint_.path().string(), name.in(checkpoint_.container()), checkpoint_.architecture());
  }
  return weight;
}

Weight Manifest::require_gain(const Name& name, size_t size, float folder_offset) {
  if (folder_offset == 0) return require(name, {size});
  const auto add_offset = [folder_offset](float stored) { return stored + folder_offset; };
  return require(name, {size}, {.folder = {.value_of = add_offset}});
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
  entry(twin).weight = adapt(checkpoint_, twin, stored.shape, {}, shared);
  entries_.push_back({name, adapt(checkpoint_, name, stored.shape, {}, shared), stored.shape});
  return entries_.back().weight;
}

void Manifest::amend(const Weight& weight) {
  std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return entry.weight.tensor == weight.tensor;
  })->weight = weight;
}

const Tensor& Manifest::require_stacked(const Name& name, const std::vector<size_t>& shape,
                                        float share) {
  if (is_adapted(checkpoint_, name)) {
    fail(
        "the adapter changes {}, but lathe adapts neither experts nor latent up-projections nor "
        "n-gram tables; merge it into the model with PEFT first",
        name.in(checkpoint_.container()));
  }
  const Tensor& tensor = *require(name, shape).tensor;
  entries_.back().share = share;
  entries_.back().is_stacked = checkpoint_.container() == Container::kFolder;
  return tensor;
}

WeightStack Manifest::require_stack(const Name& name, size_t count, size_t rows, size_t columns,
                                    float share) {
  WeightStack stack;
  const bool from_gguf = checkpoint_.container() == Container::kGguf;
  if (from_gguf || name.folder.find("{}") == std::string::npos) {
    const Tensor& whole = require_stacked(name, {count, rows, columns}, share);
    for (size_t i = 0; i < count; ++i) stack.matrices.push_back(whole.slice(i * rows, rows));
    if (!from_gguf) stacks_.push_back({name.gguf, stack});
    return stack;
  }
  for (size_t i = 0; i < count; ++i) {
    const Name own{name.gguf, fmt::format(fmt::runtime(name.folder), i)};
    stack.matrices.push_back(require_stacked(own, {rows, columns}, share).slice(0, rows));
    if (stack.matrices.back().type == stack.matrices.front().type) continue;
    fail("{}: tensors {} and {} differ in type; save the model again in one",
         checkpoint_.path().string(), stack.matrices.front().name, own.folder);
  }
  stacks_.push_back({name.gguf, stack});
  return stack;
}

std::array<WeightStack, 2> Manifest::require_stack_pair(const Name& name,
                                                        const std::vector<size_t>& shape,
                                                        const std::array<StackPart, 2>& parts,
                                                        float share) {
  const Tensor& whole = require_stacked(name, shape, share);
  std::array<WeightStack, 2> pair;
  for (size_t i = 0; i < pair.size(); ++i) {
    pair[i].transposed = parts[i].transposed;
    for (size_t row = i * parts[0].rows; row < whole.rows(); row += parts[0].rows + parts[1].rows) {
      pair[i].matrices.push_back(whole.slice(row, parts[i].rows));
    }
    if (entries_.back().is_stacked) stacks_.push_back({parts[i].gguf_name, pair[i]});
  }
  return pair;
}

std::vector<WeightStack> Manifest::require_interleaved(const Name& name,
                                                       const std::vector<std::string>& gguf_names,
                                                       size_t count, size_t outputs, size_t inputs,
                                                       bool transposed, float share) {
  const size_t turns = gguf_names.size();
  std::vector shape{count, turns * outputs, inputs};
  if (transposed) std::swap(shape[1], shape[2]);
  const Tensor& whole = require_stacked(name, shape, share);
  entries_.back().is_rearranged = transposed || turns > 1;
  std::vector<WeightStack> stacks(turns, {.matrices = {}, .transposed = transposed});
  for (size_t turn = 0; turn < turns; ++turn) {
    WeightStack& stack = stacks[turn];
    if (turns > 1) stack.rows = Order::slices(turn, 1, turns, outputs);
    for (size_t i = 0; i < count; ++i)
      stack.matrices.push_back(whole.slice(i * shape[1], shape[1]));
    if (turn > 0 && gguf_names[turn] == gguf_names[turn - 1]) {
      stacks_.back().weights.rows = stacks_.back().weights.rows.followed_by(stack.rows);
    } else {
      stacks_.push_back({gguf_names[turn], stack});
    }
  }
  return stacks;
}

WeightStack Manifest::require_table(const Name& module, size_t least_rows, size_t columns) {
  const Container container = checkpoint_.container();
  const bool is_whole = container == Container::kGguf || has(module.weight());
  WeightStack table;
  for (size_t rows = 0;;) {
    const std::string shard = is_whole ? "" : fmt::format(".shard_{}", table.matrices.size());
    const Name name = (module + Name{"", shard}).weight();
    const Tensor* found = checkpoint_.find(name.in(container));
    if (found == nullptr && rows >= least_rows) break;
    const size_t own = std::max(found == nullptr ? 0 : found->rows(), is_whole ? least_rows : 1);
    table.matrices.push_back(require_stacked(name, {own, columns}, 0).slice(0, own));
    rows += own;
    if (is_whole) break;
  }
  if (container == Container::kFolder)
    stacks_.push_back({module.weight().gguf, table, /*is_table=*/true});
  return table;
}

WeightStack Manifest::require_rows(const std::string& gguf_name, const std::vector<FolderRow>& rows,
                                   const std::vector<size_t>& folder_shape) {
  WeightStack stack;
  if (checkpoint_.container() == Container::kGguf) {
    const Tensor& whole = require_stacked({gguf_name, ""}, {rows.size(), folder_shape.back()}, 1);
    keep_floats();
    for (size_t i = 0; i < rows.size(); ++i) stack.matrices.push_back(whole.slice(i, 1));
    return stack;
  }
  for (const auto& [tensor, row] : rows)
    stack.matrices.push_back(require_stacked({gguf_name, tensor}, folder_shape, 1).slice(row, 1));
  stacks_.push_back({gguf_name, stack, /*is_table=*/true, /*keeps_floats=*/true});
  return stack;
}

std::array<Weight, 2> Manifest::require_halves(const Name& left, const std::string& right,
                                               const std::vector<size_t>& shape) {
  const Tensor& first = require_stacked(left, shape, 1);
  const Tensor& second = require_stacked({left.gguf, right}, shape, 1);
  stacks_.push_back(
      {.gguf_name = left.gguf, .weights = WeightStack{{first, second}}, .is_side_by_side = true});
  return {Weight{&first}, Weight{&second}};
}

void Manifest::read_repeatedly(size_t layer, size_t times) {
  for (Entry& entry : entries_) {
    if (entry.name.layer() == layer) entry.share *= times;
  }
}

std::vector<const Tensor*> Manifest::undeclared() const {
  std::vector<const Tensor*> rest;
  for (const Tensor& tensor : checkpoint_.tensors()) {
    if (!used_.contains(&tensor)) rest.push_back(&tensor);
  }
  return rest;
}

bool Manifest::is_spare(std::string_view name, Container container) const {
  return std::any_of(spare_prefixes_.begin(), spare_prefixes_.end(), [&](const Name& prefix) {
    return !prefix.in(container).empty() && name.starts_with(prefix.in(container));
  });
}

std::vector<const Tensor*> Manifest::spare_tensors() const {
  std::vector<const Tensor*> tensors = undeclared();
  std::erase_if(tensors, [&](const Tensor* tensor) {
    return !is_spare(tensor->name, checkpoint_.container());
  });
  return tensors;
}

void Manifest::refuse_undeclared() const {
  for (const Tensor* tensor : undeclared()) {
    // Older checkpoints saved their RoPE frequencies, which transformers also computes afresh.
    if (is_spare(tensor->name, checkpoint_.container()) ||
        tensor->name.ends_with("rotary_emb.inv_freq"))
      continue;
    fail(
        "{}: tensor {} has no place in a {} model of these settings; the model is mislabelled, "
        "or a variant that lathe does not run",
        tensor->file->path().string(), tensor->name, checkpoint_.architecture());
  }
}

}  // namespace lathe
