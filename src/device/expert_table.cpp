#include "device/expert_table.h"

#include <algorithm>

#include "base/error.h"

namespace lathe {

ExpertTable::ExpertTable(const ExpertWeights& weights) : chosen_(weights.router.chosen) {
  const std::vector<float> numbers = weights.by_token.values();
  experts_.reserve(numbers.size());
  for (const float number : numbers) {
    if (!(number >= 0 && number < static_cast<float>(weights.router.experts))) {
      const Tensor& tensor = *weights.by_token.tensor;
      fail("{}: tensor {} names expert {}, but there are {}; fetch or convert the model again",
           tensor.file->path().string(), tensor.name, number, weights.router.experts);
    }
    experts_.push_back(static_cast<uint32_t>(number));
  }
  for (auto row = experts_.begin(); row != experts_.end(); row += chosen_)
    std::sort(row, row + chosen_);
}

std::vector<uint32_t> ExpertTable::experts_of(std::span<const Row> rows) const {
  if (experts_.empty()) return {};
  std::vector<uint32_t> all;
  all.reserve(rows.size() * chosen_);
  for (const Row& row : rows) {
    const auto token = static_cast<size_t>(row.token);
    if (token >= experts_.size() / chosen_) fail("token {} has no experts", row.token);
    const auto first = experts_.begin() + token * chosen_;
    all.insert(all.end(), first, first + chosen_);
  }
  return all;
}

}  // namespace lathe
