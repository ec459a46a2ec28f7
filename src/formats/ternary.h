#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The row form: what every ternary container is read into, and what the kernels pack.
//
// A row is a sequence of groups. Weight e of a group has its code, which is its trit + 1, in bits
// 2 * (e / 16) of byte e % 16. Code 3 is legal and means +2. Where a matrix has one scale, its rows
// hold only groups. Otherwise each block of four groups is followed by its scale, as an f16.
namespace lathe {

constexpr size_t kTritGroup = 64;
constexpr size_t kTritGroupBytes = 16;
constexpr size_t kTritBlock = 256;
constexpr size_t kTritBlockBytes = 66;

// Packs whole groups of weights from -1 to 2.
void pack_trits(std::span<const int8_t> trits, std::span<std::byte> groups);
void unpack_trits(std::span<const std::byte> groups, std::span<int8_t> trits);

}  // namespace lathe
