#pragma once

#include <cstddef>
#include <map>
#include <tuple>

#include "engine/plan/plan.h"

namespace lathe {

// How fast a model can be on this machine, from a moment's measuring and without loading it.
// Reading from disk is not counted.
struct Forecast {
  static constexpr size_t kPromptTokens = 10000;

  double bytes_per_second = 0;
  size_t bytes_per_token = 0;
  double prompt_seconds = 0;

  double decode_rate() const { return bytes_per_second / bytes_per_token; }
};

// Products that run at one speed.
struct ProductKind {
  BlockType type;
  size_t rows;  // that share one reading of a matrix
  bool is_expanded = false;

  bool operator<(const ProductKind& other) const {
    return std::tie(type, rows, is_expanded) < std::tie(other.type, other.rows, other.is_expanded);
  }
};

// The multiply-adds of the forecast's prompt, in one loop through the layers.
std::map<ProductKind, double> prompt_work(const Architecture& architecture, const Plan& plan);

Forecast forecast(const Architecture& architecture, const Plan& plan);

}  // namespace lathe
