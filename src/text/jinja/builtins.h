#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "text/jinja/value.h"

namespace lathe::jinja {

// What a template's `raise_exception` throws: the fault is in the conversation.
class Refusal : public Error {
 public:
  using Error::Error;
};

struct Arguments {
  std::vector<Value> positional;
  Dict named;
};

// A call's arguments, matched to the parameters of a built-in.
class Call {
 public:
  Call(std::string_view name, const std::vector<std::string_view>& parameters,
       const Arguments& arguments);

  // Throws if it was not given.
  const Value& operator[](std::string_view parameter) const;
  Value get(std::string_view parameter, const Value& absent = nullptr) const;
  bool flag(std::string_view parameter) const { return get(parameter).truthy(); }
  const Arguments& all() const { return arguments_; }

 private:
  const Value* find(std::string_view parameter) const;

  std::string_view name_;
  const std::vector<std::string_view>& parameters_;
  const Arguments& arguments_;
};

// A filter, a test, a method or a global function.
struct Builtin {
  std::vector<std::string_view> parameters;  // {"*"} takes any
  Value (*run)(const Value& self, const Call& call);
};

using Builtins = std::unordered_map<std::string_view, Builtin>;

const Builtins& scalar_filters();
const Builtins& sequence_filters();
const Builtins& predicates();
const Builtins& global_functions();
const Builtins& methods_of(const Value& value);

// Each throws for a name that it lacks.
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);
Value call_builtin(const Function& function, const Arguments& arguments);

// Gives something for every method that Python has, even one that cannot be called here, because
// a method hides a key of the same name: `schema.items` is never the schema's "items".
std::optional<Value> find_method(const Value& value, const Text& name);

// A dict's (key, value) tuples.
List pairs_of(const Dict& dict, List::Kind kind);

}  // namespace lathe::jinja
