#include "convert/source.h"

#include <algorithm>
#include <numeric>

#include "convert/merge.h"

namespace lathe::convert {
namespace {

SourceTensor vector_source(std::string name, std::vector<float> values, const Tensor* origin) {
  const size_t size = values.size();
  return {std::move(name),
          {size},
          [values = std::move(values)](size_t /*first_row*/, std::span<float> rows) {
            std::copy(values.begin(), values.end(), rows.begin());
          },
          origin};
}

SourceTensor verbatim_source(const std::string& name, const Tensor& tensor) {
  return {
      name,
      tensor.shape,
      [&tensor](size_t first_row, std::span<float> rows) { tensor.decode_rows(first_row, rows); },
      &tensor,
      /*keeps_floats=*/false,
      /*is_verbatim=*/tensor.scale == 1};
}

// From transformers' order of a head's outputs to the one that `Weight` describes.
SourceTensor paired_source(const std::string& name, const Tensor& tensor, size_t head_size) {
  std::vector<size_t> output_at(tensor.shape.front());
  for (size_t i = 0; i < output_at.size(); ++i) output_at[paired_index(i, head_size)] = i;
  if (tensor.shape.size() == 1) {
    const std::vector<float> values = Weight{&tensor}.values();
    std::vector<float> paired(values.size());
    for (size_t i = 0; i < paired.size(); ++i) paired[i] = values[output_at[i]];
    return vector_source(name, std::move(paired), &tensor);
  }
  return {name, tensor.shape,
          [&tensor, output_at = std::move(output_at)](size_t first_row, std::span<float> rows) {
            const size_t columns = tensor.columns();
            for (size_t row = 0; row < rows.size() / columns; ++row) {
              tensor.decode_rows(output_at[first_row + row], rows.subspan(row * columns, columns));
            }
          },
          &tensor};
}

SourceTensor stacked_source(const Manifest::Stack& stack) {
  const std::vector<Tensor>& matrices = stack.weights.matrices;
  const Weight first{.tensor = &matrices.front(), .transposed = stack.weights.transposed};
  return {.name = stack.gguf_name,
          .shape = {matrices.size(), first.outputs(), first.inputs()},
          .read =
              [&matrices, first](size_t row, std::span<float> rows) {
                for (Weight matrix = first; !rows.empty();) {
                  matrix.tensor = &matrices[row / first.outputs()];
                  const size_t own = row % first.outputs();
                  const size_t count =
                      std::min(first.outputs() - own, rows.size() / first.inputs());
                  matrix.decode(own, rows.first(count * first.inputs()));
                  rows = rows.subspan(count * first.inputs());
                  row += count;
                }
              },
          .origin = first.tensor,
          .weight = first};
}

}  // namespace

size_t SourceTensor::rows() const {
  return std::accumulate(shape.begin(), shape.end() - 1, size_t{1}, std::multiplies());
}

std::vector<SourceTensor> source_tensors(const Checkpoint& checkpoint,
                                         const Architecture& architecture) {
  const bool from_folder = checkpoint.container() == Container::kFolder;
  std::vector<SourceTensor> tensors;
  if (from_folder) {
    for (auto& [name, values] : architecture.gguf_settings().vectors) {
      tensors.push_back(vector_source(name, std::move(values), nullptr));
    }
  }
  for (const Manifest::Entry& entry : architecture.manifest().entries()) {
    if (entry.is_stacked) continue;
    const Tensor& tensor = *entry.weight.tensor;
    tensors.push_back(entry.gguf_paired_head_size != entry.weight.paired_head_size
                          ? paired_source(entry.name.gguf, tensor, entry.gguf_paired_head_size)
                          : verbatim_source(entry.name.gguf, tensor));
    tensors.back().keeps_floats = entry.keeps_floats;
    tensors.back().weight = entry.weight;
    merge_update(entry, tensors.back());
  }
  for (const Manifest::Stack& stack : architecture.manifest().stacks()) {
    tensors.push_back(stacked_source(stack));
  }
  if (from_folder) return tensors;
  // Its keys are copied, and other engines expect what they promise.
  for (const Tensor* tensor : architecture.manifest().spare_tensors()) {
    tensors.push_back(verbatim_source(tensor->name, *tensor));
    tensors.back().keeps_floats = tensor->name.ends_with("ffn_gate_inp.weight");
    tensors.back().weight = {tensor};
  }
  return tensors;
}

bool is_quantized(const Checkpoint& checkpoint) {
  return std::any_of(checkpoint.tensors().begin(), checkpoint.tensors().end(),
                     [](const Tensor& tensor) { return block_info(tensor.type).weights > 1; });
}

}  // namespace lathe::convert
