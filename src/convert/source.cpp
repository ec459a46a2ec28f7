#include "convert/source.h"

#include <fmt/format.h>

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

SourceTensor declared_source(const Manifest::Entry& entry) {
  const Weight& weight = entry.weight;
  if (weight.offset != 0) return vector_source(entry.name.gguf, weight.values(), weight.tensor);
  const bool is_in_order = entry.gguf_paired_head_size == weight.paired_head_size;
  SourceTensor source = stored_source(entry.name.gguf, *weight.tensor,
                                      is_in_order ? std::vector<size_t>() : gguf_order(entry));
  source.keeps_floats = entry.keeps_floats;
  source.weight = weight;
  merge_update(entry, source);
  return source;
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

std::string SourceTensor::subject() const {
  if (origin == nullptr) return name;
  return fmt::format("{}: tensor {}", origin->file->path().string(), origin->name);
}

SourceTensor stored_source(const std::string& name, const Tensor& tensor,
                           std::vector<size_t> order) {
  if (order.empty()) {
    const auto read = [&tensor](size_t first_row, std::span<float> rows) {
      tensor.decode_rows(first_row, rows);
    };
    return {name,    tensor.shape,           read,
            &tensor, /*keeps_floats=*/false, /*is_verbatim=*/tensor.scale == 1};
  }
  if (tensor.shape.size() == 1) {
    const std::vector<float> stored = Weight{&tensor}.values();
    std::vector<float> values(stored.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = stored[order[i]];
    return vector_source(name, std::move(values), &tensor);
  }
  return {name, tensor.shape,
          [&tensor, order = std::move(order)](size_t first_row, std::span<float> rows) {
            const size_t columns = tensor.columns();
            for (size_t row = 0; row < rows.size() / columns; ++row) {
              tensor.decode_rows(order[first_row + row], rows.subspan(row * columns, columns));
            }
          },
          &tensor};
}

std::vector<size_t> gguf_order(const Manifest::Entry& entry) {
  const size_t paired = entry.gguf_paired_head_size;
  std::vector<size_t> order(entry.weight.tensor->shape.front());
  for (size_t i = 0; i < order.size(); ++i) order[paired == 0 ? i : paired_index(i, paired)] = i;
  return order;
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
    if (!entry.is_stacked) tensors.push_back(declared_source(entry));
  }
  for (const Manifest::Stack& stack : architecture.manifest().stacks()) {
    tensors.push_back(stacked_source(stack));
  }
  if (from_folder) return tensors;
  // Its keys are copied, and other engines expect what they promise.
  for (const Tensor* tensor : architecture.manifest().spare_tensors()) {
    tensors.push_back(stored_source(tensor->name, *tensor));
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
