#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>

#include "formats/metadata.h"

// What the GGUF reader and writer agree on.
namespace lathe::gguf {

constexpr std::string_view kMagic = "GGUF";
constexpr uint32_t kVersion = 3;
constexpr size_t kMaxDimensions = 4;

// Our limits, far above any real model's. They bound the memory that a header can claim.
constexpr size_t kMaxHeaderBytes = size_t{256} << 20;
constexpr size_t kMaxKeys = size_t{1} << 16;
constexpr size_t kMaxTensors = size_t{1} << 20;
constexpr size_t kMaxNameBytes = 1024;  // of a key or a tensor

// `MetadataValue` lists its scalars in the order of their type ids, which skip the array's.
constexpr size_t kScalarTypes = std::variant_size_v<MetadataValue> / 2;
constexpr uint32_t kArrayTypeId = 9;
constexpr uint32_t scalar_type_id(size_t index) { return index < kArrayTypeId ? index : index + 1; }

// The multiple at which each tensor's data begins. Throws unless it is a power of two.
size_t alignment(const Metadata& metadata);

}  // namespace lathe::gguf
