#pragma once

#include <array>
#include <optional>

#include "text/grammar/node.h"

namespace lathe::grammar {

struct Bound {
  long double value = 0;  // holds every double and every integer of 64 bits
  bool exclusive = false;
};

using Fixed = __int128;  // in units of 1e-18

// What numbers must be multiples of, in decimal and exactly. At first, anything will do.
class Divisor {
 public:
  Divisor() = default;
  // Throws `SchemaError` unless it is positive and has at most 18 decimals.
  explicit Divisor(long double value);

  bool is_set() const { return units_ != 0; }
  bool divides(long double value) const;
  // The least common multiple.
  Divisor with(Divisor other) const;
  // The same, for a power of ten.
  Fixed with(Fixed spacing) const;

 private:
  Fixed units_ = 0;
};

// A JSON number of bounded length between two bounds, which are compared in decimal and exactly.
class NumberValue : public Node {
 public:
  // If `plain`, two texts are the same number only if they differ in the zeros that end a fraction.
  NumberValue(bool integer, std::optional<Bound> minimum, std::optional<Bound> maximum,
              Divisor divisor, bool plain);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  uint32_t least_nesting() const override;

 private:
  enum class Phase : uint32_t {
    kStart,
    kMinus,
    kWhole,
    kFraction,
    kExponentMark,
    kExponentSign,
    kExponent,
    kDone,
  };
  struct State {
    uint64_t digits = 0;  // without the point
    Phase phase = Phase::kStart;
    uint32_t negative = 0;
    uint32_t whole_digits = 0;  // none for a leading zero
    uint32_t decimals = 0;
  };
  // The magnitudes that one sign may have.
  struct Magnitudes {
    Fixed least = 0;
    Fixed most = 0;
    bool scales = false;  // no exponent can take one of them out of range
  };

  uint32_t most_decimals(uint32_t whole_digits) const;
  bool reaches(const State& state, Fixed first, Fixed width, uint32_t whole_digits) const;
  bool can_finish(const State& state) const;
  bool can_end(const State& state) const;
  bool add_digit(State& state, uint32_t digit) const;
  bool add_mark(State& state, uint8_t byte) const;
  void simplify(State& state) const;

  bool integer_;
  bool bounded_;  // its digits matter
  bool has_divisor_;
  std::array<Fixed, 20> spacings_{};  // between the numbers that it takes, by their whole digits
  std::array<Magnitudes, 2> magnitudes_;  // positive, then negative
};

}  // namespace lathe::grammar
