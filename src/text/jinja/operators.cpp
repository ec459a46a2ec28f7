#include "text/jinja/operators.h"

#include <cmath>
#include <compare>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace lathe::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view symbol, const Value& a, const Value& b) {
  a.require_defined();
  b.require_defined();
  fail("'{}' does not apply to {} and {}", symbol, a.type_name(), b.type_name());
}

// Whether arithmetic on the two is exact. Throws unless both are numbers.
bool both_integers(std::string_view symbol, const Value& a, const Value& b) {
  if (!a.is_number() || !b.is_number()) refuse_operands(symbol, a, b);
  return a.is_integer() && b.is_integer();
}

// Keeping clear of the type's own limits makes negation and division safe.
Int checked(bool overflowed, const Int& result) {
  constexpr Int kBound = Int{1} << 126;
  if (overflowed || result >= kBound || result <= -kBound) fail("an integer is too large");
  return result;
}

Int product(Int a, Int b) {
  Int result = 0;
  return checked(__builtin_mul_overflow(a, b, &result), result);
}

bool is_list_or_tuple(const Value& value) {
  return value.list() != nullptr && value.list()->kind() <= List::Kind::kTuple;
}

bool are_like_sequences(const Value& a, const Value& b) {
  return is_list_or_tuple(a) && is_list_or_tuple(b) && a.list()->kind() == b.list()->kind();
}

Value repeat_sequence(const Value& sequence, int64_t times) {
  if (sequence.text() != nullptr) return repeat(*sequence.text(), times);
  List result(sequence.list()->kind());
  for (; times > 0 && !sequence.list()->empty(); --times) {
    for (Value item : *sequence.list()) result.push_back(std::move(item));
  }
  return result;
}

// The quotient rounds down, so the remainder has the divisor's sign.
std::pair<Value, Value> floor_division(std::string_view symbol, const Value& a, const Value& b) {
  const bool exact = both_integers(symbol, a, b);
  if (!b.truthy()) fail("division by zero");
  if (exact) {
    const Int x = a.as_integer();
    const Int y = b.as_integer();
    const Int quotient = x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    return {quotient, x - quotient * y};
  }
  const double x = a.as_float();
  const double y = b.as_float();
  const double rest = std::fmod(x, y);
  const bool wraps = rest != 0 && (rest < 0) != (y < 0);
  const double nearly = (x - rest) / y - (wraps ? 1 : 0);
  const double quotient = std::floor(nearly) + (nearly - std::floor(nearly) > 0.5 ? 1 : 0);
  return {std::copysign(quotient, x / y), wraps ? rest + y : std::copysign(rest, y)};
}

std::partial_ordering order(const Value& a, const Value& b) {
  Budget::spend();
  if (a.text() != nullptr && b.text() != nullptr) return a.text()->scan() <=> b.text()->view();
  if (are_like_sequences(a, b)) {
    const List& x = *a.list();
    const List& y = *b.list();
    for (size_t i = 0; i < x.size() && i < y.size(); ++i) {
      if (!equal(x[i], y[i])) return order(x[i], y[i]);
    }
    return x.size() <=> y.size();
  }
  if (both_integers("<", a, b)) return a.as_integer() <=> b.as_integer();
  return a.as_float() <=> b.as_float();
}

}  // namespace

Value add(const Value& a, const Value& b) {
  if (a.text() != nullptr && b.text() != nullptr) {
    const bool markup = a.text()->is_markup() || b.text()->is_markup();
    Text result = markup ? escape_html(*a.text()) : *a.text();
    result.append(markup ? escape_html(*b.text()) : *b.text());
    return result;
  }
  if (are_like_sequences(a, b)) {
    List result = *a.list();
    for (Value item : *b.list()) result.push_back(std::move(item));
    return result;
  }
  if (!both_integers("+", a, b)) return a.as_float() + b.as_float();
  Int sum = 0;
  return checked(__builtin_add_overflow(a.as_integer(), b.as_integer(), &sum), sum);
}

Value subtract(const Value& a, const Value& b) {
  return both_integers("-", a, b) ? add(a, negate(b)) : a.as_float() - b.as_float();
}

Value multiply(const Value& a, const Value& b) {
  const auto repeats = [](const Value& x) { return x.text() != nullptr || is_list_or_tuple(x); };
  if (repeats(a) && b.is_integer()) return repeat_sequence(a, b.as_index());
  if (repeats(b) && a.is_integer()) return repeat_sequence(b, a.as_index());
  if (both_integers("*", a, b)) return product(a.as_integer(), b.as_integer());
  return a.as_float() * b.as_float();
}

Value divide(const Value& a, const Value& b) {
  both_integers("/", a, b);
  if (!b.truthy()) fail("division by zero");
  return a.as_float() / b.as_float();
}

Value floor_divide(const Value& a, const Value& b) { return floor_division("//", a, b).first; }

Value modulo(const Value& a, const Value& b) {
  if (a.text() != nullptr) return format_percent(*a.text(), b);
  return floor_division("%", a, b).second;
}

Value power(const Value& a, const Value& b) {
  if (!both_integers("**", a, b) || b.as_integer() < 0) {
    const double result = std::pow(a.as_float(), b.as_float());
    if (!std::isfinite(result)) fail("a power is not a finite real number");
    return result;
  }
  Int result = 1;
  Int base = a.as_integer();
  for (Int exponent = b.as_integer(); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = product(result, base);
    if (exponent > 1) base = product(base, base);
  }
  return result;
}

Value concatenate(const Value& a, const Value& b) {
  Text result = to_text(a).as_markup(false);
  result.append(to_text(b));
  return result;
}

Value negate(const Value& number) {
  if (number.is_integer()) return -number.as_integer();
  return -number.as_float();
}

Int truncate_float(double number) {
  if (!(std::abs(number) < 0x1p126)) fail("{} is too large for an integer", number);
  return static_cast<Int>(number);
}

bool less(const Value& a, const Value& b) { return std::is_lt(order(a, b)); }

bool less_or_equal(const Value& a, const Value& b) { return std::is_lteq(order(a, b)); }

bool contains(const Value& container, const Value& item) {
  if (const Text* text = container.text()) {
    return find_bytes(text->view(), item.as_text().view()) != std::string_view::npos;
  }
  if (const Dict* dict = container.dict()) return dict->find(item) != nullptr;
  for (const Value& candidate : container.items()) {
    if (equal(candidate, item)) return true;
  }
  return false;
}

}  // namespace lathe::jinja
