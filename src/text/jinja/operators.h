#pragma once

#include "text/jinja/value.h"

// Python's operators. Each throws where Python would.
namespace lathe::jinja {

using BinaryOperator = Value (*)(const Value&, const Value&);

Value add(const Value& a, const Value& b);
Value subtract(const Value& a, const Value& b);
Value multiply(const Value& a, const Value& b);
Value divide(const Value& a, const Value& b);
Value floor_divide(const Value& a, const Value& b);
Value modulo(const Value& a, const Value& b);
Value power(const Value& a, const Value& b);
Value concatenate(const Value& a, const Value& b);  // Jinja's `~`
Value negate(const Value& number);
Int truncate_float(double number);

bool less(const Value& a, const Value& b);
bool less_or_equal(const Value& a, const Value& b);
bool contains(const Value& container, const Value& item);

// `value.name` looks for a method and then a key; `value[key]` does so the other way round.
Value get_attribute(const Value& value, const Text& name);
Value get_item(const Value& value, const Value& key);
// A bound that was left out is none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace lathe::jinja
