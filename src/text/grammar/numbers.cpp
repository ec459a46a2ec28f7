#include "text/grammar/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

namespace lathe::grammar {
namespace {

constexpr uint32_t kMaxWholeDigits = 19;
constexpr uint32_t kMaxDecimals = 18;
// Up to here, decimals compare as the doubles do that a validator rounds them to.
constexpr uint32_t kExactDigits = 15;

constexpr std::array<__int128, 39> kPowersOfTen = [] {
  std::array<__int128, 39> powers{1};
  for (size_t at = 1; at < powers.size(); ++at) powers[at] = powers[at - 1] * 10;
  return powers;
}();
constexpr __int128 kOne = kPowersOfTen[kMaxDecimals];
constexpr __int128 kOutOfReach = kPowersOfTen.back();
// Of its multiples, only 0 can be written.
constexpr __int128 kVastDivisor = kOutOfReach / 5;

// The least fixed-point number above the bound, or at it. A fraction means its shortest decimal.
__int128 least_above(long double bound, bool exclusive) {
  bound = std::clamp(bound, -1e20L, 1e20L);
  if (bound == std::trunc(bound)) return static_cast<__int128>(bound) * kOne + (exclusive ? 1 : 0);
  std::array<char, 400> buffer{};
  const char* end = std::to_chars(buffer.begin(), buffer.end(),
                                  std::abs(static_cast<double>(bound)), std::chars_format::fixed)
                        .ptr;
  const std::string_view text(buffer.data(), end - buffer.data());
  const size_t point = text.find('.');
  __int128 magnitude = 0;
  for (size_t at = 0; at <= point + kMaxDecimals; ++at) {
    if (at != point) magnitude = magnitude * 10 + (at < text.size() ? text[at] - '0' : 0);
  }
  const bool cut = text.size() > point + 1 + kMaxDecimals;
  if (bound > 0) return magnitude + (cut || exclusive ? 1 : 0);
  return -magnitude + (!cut && exclusive ? 1 : 0);
}

}  // namespace

Divisor::Divisor(long double value) : units_(std::min(least_above(value, false), kVastDivisor)) {
  if (value <= 0 || least_above(value, false) != -least_above(-value, false)) {
    fail<SchemaError>("it must be positive, with at most {} decimals", kMaxDecimals);
  }
}

bool Divisor::divides(long double value) const {
  if (!is_set()) return true;
  const Fixed units = least_above(value, false);
  return units == -least_above(-value, false) && units % units_ == 0;
}

Divisor Divisor::with(Divisor other) const {
  other.units_ = other.is_set() ? with(other.units_) : units_;
  return other;
}

Fixed Divisor::with(Fixed spacing) const {
  if (!is_set()) return spacing;
  Fixed common = units_;
  for (Fixed rest = spacing; rest != 0;) common = std::exchange(rest, common % rest);
  const Fixed factor = spacing / common;
  return factor > kVastDivisor / units_ ? kVastDivisor : factor * units_;
}

NumberValue::NumberValue(bool integer, std::optional<Bound> minimum, std::optional<Bound> maximum,
                         Divisor divisor, bool plain)
    : integer_(integer),
      bounded_(minimum || maximum || divisor.is_set() || plain),
      has_divisor_(divisor.is_set()) {
  const Fixed least = minimum ? least_above(minimum->value, minimum->exclusive) : -kOutOfReach;
  const Fixed most = maximum ? -least_above(-maximum->value, maximum->exclusive) : kOutOfReach;
  const bool scales = !has_divisor_ && !plain;
  magnitudes_[0] = {std::max<Fixed>(least, 0), most,
                    scales && !maximum && (!minimum || minimum->value <= 0)};
  magnitudes_[1] = {std::max<Fixed>(-most, plain ? 1 : 0), least < 0 ? -least : -1,
                    scales && !minimum && (!maximum || maximum->value >= 0)};
  for (uint32_t digits = 0; digits <= kMaxWholeDigits; ++digits) {
    spacings_[digits] = divisor.with(kPowersOfTen[kMaxDecimals - most_decimals(digits)]);
  }
}

uint32_t NumberValue::most_decimals(uint32_t whole_digits) const {
  if (integer_) return 0;
  return bounded_ ? kExactDigits - std::min(whole_digits, kExactDigits) : kMaxDecimals;
}

// Whether a magnitude in range can be written that is at least `first`, by less than `width`.
bool NumberValue::reaches(const State& state, Fixed first, Fixed width,
                          uint32_t whole_digits) const {
  const Magnitudes& range = magnitudes_[state.negative];
  const Fixed spacing = spacings_[whole_digits];
  Fixed least = std::max(first, range.least);
  if (least != first || has_divisor_) least = (least + spacing - 1) / spacing * spacing;
  return least < first + width && least <= range.most;
}

bool NumberValue::can_finish(const State& state) const {
  if (state.phase == Phase::kFraction || (state.phase == Phase::kWhole && state.digits == 0)) {
    const Fixed unit = kPowersOfTen[kMaxDecimals - state.decimals];
    return reaches(state, state.digits * unit, unit, state.whole_digits);
  }
  for (uint32_t length = state.whole_digits; length <= kMaxWholeDigits; ++length) {
    const Fixed unit = kPowersOfTen[kMaxDecimals + length - state.whole_digits];
    // Before the first digit, the least number of that length.
    const Fixed skipped = state.digits == 0 && length > 0 ? unit / 10 : 0;
    if (reaches(state, state.digits * unit + skipped, unit - skipped, length)) return true;
  }
  return false;
}

bool NumberValue::can_end(const State& state) const {
  if (state.phase >= Phase::kExponent) return true;
  if (state.phase != Phase::kWhole && (state.phase != Phase::kFraction || state.decimals == 0)) {
    return false;
  }
  const Fixed magnitude = state.digits * kPowersOfTen[kMaxDecimals - state.decimals];
  const Magnitudes& range = magnitudes_[state.negative];
  return range.least <= magnitude && magnitude <= range.most &&
         (!has_divisor_ || magnitude % spacings_[state.whole_digits] == 0);
}

// Takes the least digits that compare with those of both bounds as these do. A thousand tokens of
// digits then lead to a few states.
void NumberValue::simplify(State& state) const {
  const bool whole = state.phase == Phase::kWhole;
  if (has_divisor_ || (whole && state.digits == 0)) return;
  Fixed least = whole ? kPowersOfTen[state.whole_digits - 1] : 0;
  for (const Fixed bound : {magnitudes_[state.negative].least, magnitudes_[state.negative].most}) {
    Fixed start = bound / kPowersOfTen[kMaxDecimals - state.decimals];
    while (whole && start >= kPowersOfTen[state.whole_digits]) start /= 10;
    if (start <= state.digits) least = std::max(least, std::min<Fixed>(start + 1, state.digits));
  }
  state.digits = static_cast<uint64_t>(least);
}

bool NumberValue::add_digit(State& state, uint32_t digit) const {
  if (state.phase >= Phase::kExponentMark) {
    state.phase = state.phase == Phase::kExponent ? Phase::kDone : Phase::kExponent;
    return true;
  }
  if (state.phase == Phase::kFraction) {
    if (++state.decimals > most_decimals(state.whole_digits)) return false;
  } else {
    if (state.phase == Phase::kWhole && state.whole_digits == 0) return false;
    if (state.phase == Phase::kWhole || digit != 0) ++state.whole_digits;
    if (state.whole_digits > kMaxWholeDigits) return false;
    state.phase = Phase::kWhole;
  }
  // Without bounds there may be more digits than fit, and they do not matter.
  state.digits = bounded_ || state.phase == Phase::kWhole ? state.digits * 10 + digit : 0;
  if (!can_finish(state)) return false;
  simplify(state);
  return true;
}

bool NumberValue::add_mark(State& state, uint8_t byte) const {
  if (state.phase == Phase::kExponentMark) {
    state.phase = Phase::kExponentSign;
    return byte == '+' || byte == '-';
  }
  if (byte == '-' && state.phase == Phase::kStart) {
    state = {0, Phase::kMinus, 1};
    return can_finish(state);
  }
  if (byte == '.' && state.phase == Phase::kWhole && most_decimals(state.whole_digits) > 0) {
    state.phase = Phase::kFraction;
    return can_finish(state);
  }
  if ((byte != 'e' && byte != 'E') || state.phase > Phase::kFraction) return false;
  if (integer_ || !magnitudes_[state.negative].scales || !can_end(state)) return false;
  state = {0, Phase::kExponentMark};
  return true;
}

void NumberValue::expand(const Frame& frame, Moves& moves) const {
  const auto state = frame.load<State>();
  moves.reads = state.phase != Phase::kDone;
  moves.ends = can_end(state);
}

bool NumberValue::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  auto state = frame.load<State>();
  const bool taken =
      byte >= '0' && byte <= '9' ? add_digit(state, byte - '0') : add_mark(state, byte);
  frame.store(state);
  return taken;
}

uint32_t NumberValue::least_nesting() const {
  return can_finish({}) || can_finish({0, Phase::kMinus, 1}) ? 0 : kNever;
}

}  // namespace lathe::grammar
