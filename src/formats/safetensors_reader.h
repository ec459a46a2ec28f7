#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "formats/tensor.h"

namespace lathe {

constexpr size_t kMaxSafetensorsHeaderBytes = 100'000'000;  // the format's own limit

// Reads and checks the header of one file, which must name every `expected` tensor. Leaves out
// I64 and BOOL tensors, which are position ids, masks and constants, but not tables of experts.
// U8 tensors are refused without a `type_of_bytes`. Trits get the shape that they have once
// unpacked, and other bytes are left to packed_folders.h. `kUnjoinedFloat8` also allows F8_E4M3.
std::vector<Tensor> read_safetensors(const std::shared_ptr<const MappedFile>& file,
                                     std::span<const std::string> expected,
                                     std::optional<BlockType> type_of_bytes = {},
                                     const TensorFilter& wanted = {});

// The short I64 vectors of a file that `read_safetensors` has accepted, by name.
std::map<std::string, std::vector<int64_t>> read_integer_vectors(const MappedFile& file);

}  // namespace lathe
