#include "convert/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "device/cpu/low_rank.h"

namespace lathe::convert {
namespace {

SourceTensor vector_source(std::string name, std::vector<float> values) {
  const size_t size = values.size();
  return {std::move(name),
          {size},
          [values = std::move(values)](size_t /*first_row*/, std::span<float> rows) {
            std::copy(values.begin(), values.end(), rows.begin());
          }};
}

bool is_verbatim(const Weight& weight) {
  return weight.has_stored_rows() && weight.update == nullptr && weight.tensor->is_self_contained();
}

// With the adapter's update merged into it.
SourceTensor weight_source(std::string name, std::vector<size_t> shape, const Weight& weight) {
  const auto read = [weight, update = LowRankRows(weight)](size_t first, std::span<float> rows) {
    weight.decode(first, rows);
    const size_t columns = weight.inputs();
    for (size_t row = 0; update.rank() > 0 && row < rows.size() / columns; ++row) {
      update.add_to(first + row, rows.subspan(row * columns, columns));
    }
  };
  SourceTensor source{.name = std::move(name),
                      .shape = std::move(shape),
                      .read = read,
                      .origin = weight.tensor,
                      .weight = weight};
  if (is_verbatim(weight) && weight.rows.is_consecutive()) {
    source.copy = [weight](size_t first, std::span<std::byte> rows) {
      weight.tensor->read_rows(weight.rows[first], rows);
    };
  }
  return source;
}

SourceTensor declared_source(const Manifest::Entry& entry) {
  const Weight in_gguf = entry.in_gguf.view(*entry.weight.tensor, entry.shape);
  const Order columns = in_gguf.columns.inverse();
  SourceTensor source = weight_source(entry.name.gguf, entry.shape,
                                      entry.weight.pick(in_gguf.rows.inverse(), columns));
  source.keeps_floats = entry.keeps_floats;
  source.layer_columns = columns;
  return source;
}

SourceTensor stacked_source(const Manifest::Stack& stack) {
  const std::vector<Tensor>& matrices = stack.weights.matrices;
  const Weight first = stack.weights.weight(0);
  std::vector<size_t> starts{0};  // each matrix's first row, and then the end
  for (const Tensor& matrix : matrices)
    starts.push_back(starts.back() + (stack.is_table ? matrix.rows() : first.outputs()));
  const auto read = [&matrices, first, starts](size_t row, std::span<float> rows) {
    for (Weight matrix = first; !rows.empty();) {
      const auto next = std::upper_bound(starts.begin(), starts.end(), row);
      matrix.tensor = &matrices[next - starts.begin() - 1];
      const size_t count = std::min(*next - row, rows.size() / first.inputs());
      matrix.decode(row - next[-1], rows.first(count * first.inputs()));
      rows = rows.subspan(count * first.inputs());
      row += count;
    }
  };
  SourceTensor source{.name = stack.gguf_name,
                      .shape = stack.is_table
                                   ? std::vector{starts.back(), first.inputs()}
                                   : std::vector{matrices.size(), first.outputs(), first.inputs()},
                      .read = read,
                      .origin = first.tensor,
                      .keeps_floats = stack.keeps_floats,
                      .weight = first};
  if (stack.is_table || !is_verbatim(first) || block_info(first.tensor->type).weights == 1)
    return source;
  source.copy = [&matrices, first](size_t row, std::span<std::byte> rows) {
    const size_t stride = row_bytes(first.tensor->type, first.inputs());
    for (; !rows.empty(); ++row, rows = rows.subspan(stride)) {
      matrices[row / first.outputs()].read_rows(first.rows[row % first.outputs()],
                                                rows.first(stride));
    }
  };
  return source;
}

SourceTensor side_by_side_source(const Manifest::Stack& stack) {
  const std::vector<Weight> matrices = stack.weights.weights();
  const Weight& first = matrices.front();
  const auto read = [matrices](size_t row, std::span<float> rows) {
    for (; !rows.empty(); ++row) {
      for (const Weight& matrix : matrices) {
        matrix.decode(row, rows.first(matrix.inputs()));
        rows = rows.subspan(matrix.inputs());
      }
    }
  };
  return {.name = stack.gguf_name,
          .shape = {first.outputs(), matrices.size() * first.inputs()},
          .read = read,
          .origin = first.tensor,
          .weight = first};
}

void add_sources(const Manifest& manifest, std::vector<SourceTensor>& tensors) {
  for (const Manifest::Entry& entry : manifest.entries()) {
    if (!entry.is_stacked) tensors.push_back(declared_source(entry));
  }
  for (const Manifest::Stack& stack : manifest.stacks())
    tensors.push_back(stack.is_side_by_side ? side_by_side_source(stack) : stacked_source(stack));
}

}  // namespace

size_t SourceTensor::rows() const {
  return std::accumulate(shape.begin(), shape.end() - 1, size_t{1}, std::multiplies());
}

std::string SourceTensor::subject() const {
  if (origin == nullptr) return name;
  return fmt::format("{}: tensor {}", origin->file->path().string(), origin->name);
}

SourceTensor stored_source(const std::string& name, const Tensor& tensor, const Stored& stored) {
  return weight_source(name, tensor.shape, stored.view(tensor, tensor.shape));
}

std::vector<SourceTensor> source_tensors(const Checkpoint& checkpoint,
                                         const Architecture& architecture) {
  const bool from_folder = checkpoint.container() == Container::kFolder;
  std::vector<SourceTensor> tensors;
  if (from_folder) {
    for (auto& [name, values] : architecture.gguf_settings().vectors) {
      tensors.push_back(vector_source(name, std::move(values)));
    }
  }
  add_sources(architecture.manifest(), tensors);
  if (from_folder) {
    if (const auto& head = architecture.prediction_head()) add_sources(head->manifest, tensors);
    return tensors;
  }
  // Its keys are copied, and other engines expect what they promise.
  for (const Tensor* tensor : architecture.manifest().spare_tensors()) {
    tensors.push_back(stored_source(tensor->name, *tensor));
    tensors.back().keeps_floats = tensor->name.find("ffn_gate_inp") != std::string::npos;
  }
  return tensors;
}

bool is_quantized(const Checkpoint& checkpoint) {
  return std::any_of(checkpoint.tensors().begin(), checkpoint.tensors().end(),
                     [](const Tensor& tensor) { return block_info(tensor.type).weights > 1; });
}

}  // namespace lathe::convert
