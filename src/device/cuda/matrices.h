#pragma once

#include <functional>

#include "device/cuda/workshop.h"

namespace lathe::cuda {

// All that a product needs to know of some matrices of one shape and type, apart from their
// weights.
class MatrixForm {
 public:
  // Fills `rows` with a matrix's rows from `first` on, as `MatrixSource::read` does.
  using Reader = std::function<void(size_t matrix, size_t first, std::span<std::byte> rows)>;

  MatrixForm(Workshop& shop, std::span<const Weight> weights);
  // Of one matrix of floats.
  MatrixForm(size_t outputs, size_t columns);

  uint32_t outputs() const { return outputs_; }
  size_t matrix_bytes() const;
  // By matrix; empty if all are 1.
  const std::vector<float>& scales() const { return scales_; }
  bool has_type_of(const MatrixForm& other) const { return type_ == other.type_; }
  bool shares_input_with(const MatrixForm& other) const {
    return span_ == other.span_ && columns_ == other.columns_ && rotation_ == other.rotation_;
  }

  // Takes that many matrices to `out`, on the card. The host's threads read them while earlier
  // strips are on their way.
  void send(Workshop& shop, size_t count, const Reader& read, std::byte* out) const;

  // Prepares each of `slices` equal parts of each row as an input, in place of those before.
  // Returns a product without targets, in which each is one visit.
  Multiply prepare(Workshop& shop, Rows rows, Gain norm = {}, uint32_t slices = 1) const;
  // The same product, for this form's type.
  Multiply adopt(Multiply job) const;

 private:
  BlockType type_;
  uint32_t outputs_;
  uint32_t columns_;
  size_t row_bytes_;
  uint32_t span_ = kUnrounded;
  std::vector<float> scales_;
  std::shared_ptr<const Rotation> rotation_;
  Memory rotation_sources_, rotation_factors_;
};

// One matrix, or several of one shape and type, in a card's memory.
class CardMatrices final : public MatrixStack {
 public:
  CardMatrices(Workshop& shop, std::span<const Weight> weights);
  CardMatrices(Workshop& shop, std::span<const float> values, size_t columns);

  const MatrixForm& form() const { return form_; }
  uint32_t count() const { return count_; }
  Target target(Rows out, Outcome outcome = Outcome::kReplaced, float limit = 0) const {
    return {strips_.get(),
            form_.outputs(),
            contents_of<float>(scales_),
            nullptr,
            nullptr,
            view_of(out),
            outcome,
            limit};
  }

 private:
  MatrixForm form_;
  uint32_t count_;
  Memory strips_, scales_;
};

// For matrices that each have about that many visits.
uint32_t tile_size_for(size_t visits);
Outcome outcome_of(Activation activation);
void launch_product(Card& card, Multiply job, const Target& target);

}  // namespace lathe::cuda
