#include <array>
#include <ctime>

#include "base/utf8.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace lathe::jinja {
namespace {

Value range_function(const Value& /*self*/, const Call& call) {
  constexpr size_t kLongest = 100'000;  // as in Jinja's sandbox
  const bool only_stop = call.all().positional.size() == 1;
  const Int start = only_stop ? 0 : call["start"].as_integer();
  const Int stop = call[only_stop ? "start" : "stop"].as_integer();
  const Int step = call.get("step", 1).as_integer();
  if (step == 0) fail("the step of a range is zero");
  List numbers(List::Kind::kRange);
  for (Int number = start; step > 0 ? number < stop : number > stop; number += step) {
    if (numbers.size() == kLongest) fail("a range has more than {} numbers", kLongest);
    numbers.push_back(number);
  }
  return numbers;
}

Value dict_function(const Value& /*self*/, const Call& call) {
  const auto& [positional, named] = call.all();
  if (positional.size() > 1) fail("expected at most one argument without a name");
  Dict result;
  for (const Value& source : positional) {
    source.require_defined();
    const Dict* dict = source.dict();
    for (const Value& entry :
         dict != nullptr ? pairs_of(*dict, List::Kind::kList) : source.items()) {
      const List pair = entry.items();
      if (pair.size() != 2) fail("expected pairs of a key and a value");
      result.set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : named.entries()) result.set(key, value);
  return result;
}

Value raise_function(const Value& /*self*/, const Call& call) {
  constexpr size_t kLongest = 2000;
  throw Refusal(utf8::printable(to_text(call["message"]).view().substr(0, kLongest)));
}

Value strftime_function(const Value& /*self*/, const Call& call) {
  const Text& format = call["format"].as_text();
  const std::string_view fields = format.scan();
  // Python fills these in itself, and C would print something else.
  for (size_t at = fields.find('%'); at < fields.size(); at = fields.find('%', at + 2)) {
    const std::string_view field = fields.substr(at, 2);
    if (field == "%f" || field == "%z" || field == "%Z") fail("'{}' is not supported", field);
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  Budget::spend_on_bytes(buffer.size());
  const size_t size =
      std::strftime(buffer.data(), buffer.size(), std::string(fields).c_str(), &local);
  if (size == 0 && !fields.empty()) fail("the date is longer than {} bytes", buffer.size() - 1);
  return Text(utf8::repair({buffer.data(), size}), format.any_from_request());
}

}  // namespace

const Builtins& global_functions() {
  static const Builtins table = {
      {"dict", {{"*"}, dict_function}},
      {"namespace", {{"*"}, dict_function}},  // the evaluator wraps the result
      {"raise_exception", {{"message"}, raise_function}},
      {"range", {{"start", "stop", "step"}, range_function}},
      {"strftime_now", {{"format"}, strftime_function}},
  };
  return table;
}

}  // namespace lathe::jinja
