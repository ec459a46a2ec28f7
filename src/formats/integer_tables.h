#pragma once

#include <string_view>

#include "formats/block_type.h"

// The only integers that a model reads are its tables of each token's experts. Nothing multiplies
// by them, so `block_types()` leaves their types out. They decode to floats like any other tensor.
namespace lathe {

constexpr BlockType kInt32Type{26};
constexpr BlockType kInt64Type{27};  // only in folders

constexpr bool is_integer(BlockType type) { return type == kInt32Type || type == kInt64Type; }

constexpr bool names_integer_table(std::string_view tensor) {
  return tensor.ends_with("tid2eid") || tensor.ends_with("tid2eid.weight");
}

}  // namespace lathe
