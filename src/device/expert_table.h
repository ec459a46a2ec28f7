#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/pass.h"
#include "device/weight.h"

namespace lathe {

// `ExpertWeights::by_token` in the host's memory.
class ExpertTable {
 public:
  // Throws if the table names an expert that does not exist.
  explicit ExpertTable(const ExpertWeights& weights);

  // The experts of one row after another, each row's in ascending order. One may appear twice.
  // Empty if there is no table.
  std::vector<uint32_t> experts_of(std::span<const Row> rows) const;

 private:
  size_t chosen_;
  std::vector<uint32_t> experts_;
};

}  // namespace lathe
