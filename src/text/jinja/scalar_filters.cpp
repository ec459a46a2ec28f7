#include <algorithm>
#include <cmath>

#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace lathe::jinja {
namespace {

template <Text (*Change)(const Text&)>
Value text_filter(const Value& self, const Call& /*call*/) {
  return Change(to_text(self));
}

Text unchanged(const Text& text) { return text; }

Text mark_safe(const Text& text) { return text.as_markup(true); }

Value default_filter(const Value& self, const Call& call) {
  const bool absent = self.undefined() != nullptr || (call.flag("boolean") && !self.truthy());
  return absent ? call.get("default_value", Text()) : self;
}

Value trim_filter(const Value& self, const Call& call) {
  return strip(to_text(self), call.get("chars"), Ends::kBoth);
}

Value replace_filter(const Value& self, const Call& call) {
  const int64_t limit = call.get("count").is_none() ? -1 : call["count"].as_index();
  return replace(to_text(self), to_text(call["old"]), to_text(call["new"]), limit);
}

Value format_filter(const Value& self, const Call& call) {
  const auto& [positional, named] = call.all();
  if (!named.entries().empty()) {
    if (!positional.empty()) fail("'format' takes values by position or by name, not both");
    return format_percent(to_text(self), named);
  }
  List values(List::Kind::kTuple);
  for (const Value& value : positional) values.push_back(value);
  return format_percent(to_text(self), values);
}

Text indentation(const Value& width) {
  return width.text() != nullptr ? *width.text() : repeat(Text(" "), width.as_index());
}

Value indent_filter(const Value& self, const Call& call) {
  const Text indent = indentation(call.get("width", 4));
  const bool indent_blank = call.flag("blank");
  Text terminated;
  terminated.append(self.as_text());
  terminated.append("\n");
  const List lines = split_lines(terminated, false);
  Text result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n");
    if (i == 0 ? call.flag("first") : indent_blank || lines[i].truthy()) result.append(indent);
    result.append(lines[i].as_text());
  }
  return result.as_markup(self.as_text().is_markup());
}

Value tojson_filter(const Value& self, const Call& call) {
  JsonStyle style;
  style.ensure_ascii = call.flag("ensure_ascii");
  style.sort_keys = call.flag("sort_keys");
  if (!call.get("indent").is_none()) style.indent = indentation(call["indent"]);
  const List separators = call.get("separators").is_none()
                              ? List::tuple({style.indent ? "," : ", ", ": "})
                              : call["separators"].items();
  if (separators.size() != 2) fail("'separators' must be a pair");
  style.item_separator = separators[0].as_text();
  style.key_separator = separators[1].as_text();
  return to_json(self, style);
}

Value float_filter(const Value& self, const Call& call) {
  self.require_defined();
  if (self.is_number()) return self.as_float();
  const auto parsed = self.text() != nullptr ? parse_float(self.text()->scan()) : std::nullopt;
  return parsed ? *parsed : call.get("default", 0.0);
}

Value int_filter(const Value& self, const Call& call) {
  self.require_defined();
  if (self.is_integer()) return self.as_integer();
  std::optional<double> number;
  if (self.is_float()) number = self.as_float();
  if (const Text* text = self.text()) {
    if (const auto exact = parse_integer(text->scan(), call.get("base", 10).as_index())) {
      return *exact;
    }
    number = parse_float(text->view());
  }
  return number && std::isfinite(*number) ? truncate_float(*number) : call.get("default", 0);
}

Value abs_filter(const Value& self, const Call& /*call*/) {
  if (!self.is_integer()) return std::abs(self.as_float());
  return std::max(self.as_integer(), -self.as_integer());
}

Value round_filter(const Value& self, const Call& call) {
  const int64_t digits = call.get("precision", 0).as_index();
  if (digits < 0 || digits > 22) fail("'round' supports a precision from 0 to 22");
  const Value method = call.get("method", "common");
  if (equal(method, "common")) {
    if (self.is_integer()) return self.as_integer();
    return *parse_float(fmt::format("{:.{}f}", self.as_float(), digits));
  }
  if (!equal(method, "ceil") && !equal(method, "floor")) {
    fail("the method of 'round' must be common, ceil or floor");
  }
  const double scale = std::pow(10.0, digits);
  const double scaled = self.as_float() * scale;
  // Python goes through an integer, which has no negative zero.
  return ((equal(method, "ceil") ? std::ceil(scaled) : std::floor(scaled)) + 0.0) / scale;
}

}  // namespace

const Builtins& scalar_filters() {
  static const Builtins table = {
      {"abs", {{}, abs_filter}},
      {"capitalize", {{}, text_filter<capitalize>}},
      {"d", {{"default_value", "boolean"}, default_filter}},
      {"default", {{"default_value", "boolean"}, default_filter}},
      {"e", {{}, text_filter<escape_html>}},
      {"escape", {{}, text_filter<escape_html>}},
      {"float", {{"default"}, float_filter}},
      {"format", {{"*"}, format_filter}},
      {"indent", {{"width", "first", "blank"}, indent_filter}},
      {"int", {{"default", "base"}, int_filter}},
      {"lower", {{}, text_filter<to_lower>}},
      {"replace", {{"old", "new", "count"}, replace_filter}},
      {"round", {{"precision", "method"}, round_filter}},
      {"safe", {{}, text_filter<mark_safe>}},
      {"string", {{}, text_filter<unchanged>}},
      {"title", {{}, text_filter<jinja_title>}},
      {"tojson", {{"ensure_ascii", "indent", "separators", "sort_keys"}, tojson_filter}},
      {"trim", {{"chars"}, trim_filter}},
      {"upper", {{}, text_filter<to_upper>}},
  };
  return table;
}

}  // namespace lathe::jinja
