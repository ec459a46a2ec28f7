#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "models/architecture.h"

namespace lathe::convert {

// A tensor of the file to be written, and where its rows come from.
struct SourceTensor {
  std::string name;  // in a GGUF
  std::vector<size_t> shape;
  // Whole rows in the GGUF's order, as many as fill `rows`. Any thread may call it.
  std::function<void(size_t first_row, std::span<float> rows)> read;
  // What it is made from, which errors and calibration name; null if it is computed.
  const Tensor* origin = nullptr;
  bool keeps_floats = false;  // see `Manifest::Entry`
  // The same rows as they are stored; empty if `read` does more than decode them.
  std::function<void(size_t first_row, std::span<std::byte> rows)> copy = {};
  Weight weight = {};        // how it is made from `origin`
  Order layer_columns = {};  // for each of its columns, the one that calibration measured

  size_t columns() const { return shape.back(); }
  size_t rows() const;
  // MXFP4 experts were trained so: a wider type gains nothing, and any other only loses.
  bool keeps_blocks() const {
    return copy && origin->type == BlockType::MXFP4 && name.ends_with("_exps.weight");
  }
  // For the start of an error: its file and its name there.
  std::string subject() const;
};

SourceTensor stored_source(const std::string& name, const Tensor& tensor,
                           const Stored& stored = {});

// The manifest's tensors in order, after any that the family computes. They refer to the
// checkpoint.
std::vector<SourceTensor> source_tensors(const Checkpoint& checkpoint,
                                         const Architecture& architecture);

// Whether any tensor is stored in blocks rather than as floats.
bool is_quantized(const Checkpoint& checkpoint);

}  // namespace lathe::convert
