#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/jinja/text.h"

namespace lathe::jinja {

class Value;
class Scope;
struct Function;
struct Loop;
struct Namespace;
struct Statement;

// Wide enough for any integer of a JSON document. Overflow is an error.
using Int = __int128_t;

// Prints as nothing, is false and empty, and fails in any other use.
struct Undefined {
  Text name;
  bool forbidden = false;  // a method that would change its object
};

// Any of Python's sequences. Like `Text`, it is a window on a buffer that only ever grows.
class List {
 public:
  enum class Kind : uint8_t { kList, kTuple, kRange, kGenerator, kKeys, kValues, kItems };

  struct Iterator {
    const List* list;
    size_t index;
    Value operator*() const;
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  explicit List(Kind kind = Kind::kList) : kind_(kind) {}
  static List tuple(std::initializer_list<Value> items);

  Kind kind() const { return kind_; }
  bool is_indexable() const { return kind_ <= Kind::kRange; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t depth() const;
  Value operator[](size_t index) const;
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

  List slice(size_t begin, size_t end) const;
  List as(Kind kind) const;
  void push_back(Value item);
  // Throws the second time: what a Python generator has left depends on how it was first read.
  void use_up() const;

 private:
  struct Buffer;
  std::shared_ptr<Buffer> buffer_;
  size_t begin_ = 0;
  size_t size_ = 0;
  Kind kind_;
};

// A mapping in order of insertion. Copies share it, so only its maker calls `set`.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  const std::vector<Entry>& entries() const;
  size_t size() const;
  size_t depth() const;
  const Value* find(const Value& key) const;
  const Value* find_name(std::string_view key) const;
  void set(Value key, Value value);

 private:
  struct Buffer;
  std::shared_ptr<Buffer> buffer_;
};

// A Python value. Only a namespace can change, and the rendering owns those, so references never
// form a cycle and no chain of them is longer than `kMaxValueDepth`.
class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool flag) : data_(flag) {}
  Value(Int number) : data_(number) {}
  Value(int number) : data_(Int{number}) {}
  Value(size_t number) : data_(Int{number}) {}
  Value(double number) : data_(number) {}
  Value(const char* text) : data_(Text(text)) {}
  Value(Text text) : data_(std::move(text)) {}
  Value(List list) : data_(std::move(list)) {}
  Value(Dict dict) : data_(std::move(dict)) {}
  Value(Namespace* space) : data_(space) {}
  Value(std::shared_ptr<Loop> loop) : data_(std::move(loop)) {}
  Value(Function function);

  // Null for a value of another type.
  const Undefined* undefined() const { return std::get_if<Undefined>(&data_); }
  const Text* text() const { return std::get_if<Text>(&data_); }
  const List* list() const { return std::get_if<List>(&data_); }
  const Dict* dict() const { return std::get_if<Dict>(&data_); }
  Namespace* space() const;
  Loop* loop() const;
  const Function* function() const;

  bool is_none() const { return std::holds_alternative<std::nullptr_t>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  // As in Python, a bool is an integer.
  bool is_integer() const { return is_bool() || std::holds_alternative<Int>(data_); }
  bool is_number() const { return is_integer() || is_float(); }

  // Each throws for a value of another type.
  Int as_integer() const;
  int64_t as_index() const;  // clamped to a range in which sums cannot overflow
  double as_float() const;
  const Text& as_text() const;
  const Dict& as_dict() const;
  void require_defined() const;
  // Throws "expected `wanted`, not ...".
  [[noreturn]] void mismatch(std::string_view wanted) const;

  bool truthy() const;
  size_t length() const;
  // What a `for` would visit.
  List items() const;
  size_t depth() const;
  std::string_view type_name() const;

 private:
  std::variant<Undefined, std::nullptr_t, bool, Int, double, Text, List, Dict, Namespace*,
               std::shared_ptr<Loop>, std::shared_ptr<const Function>>
      data_;
};

struct Namespace {
  Dict attributes;
};

// A global function, a method of `self`, or a macro with the scope that defined it.
struct Function {
  Text name;
  Value self{};
  const Statement* macro = nullptr;
  std::weak_ptr<Scope> scope{};
};

// The `loop` variable. A loop's `if` runs only as items are asked for, so it sees what the body
// has done so far.
struct Loop {
  List items;
  size_t index = 0;
  size_t depth = 0;
  std::function<bool()> fetch;  // looks at one more candidate; false at the end

  bool has(size_t position) const;
  size_t length() const;
};

// Python's `==`.
bool equal(const Value& a, const Value& b);

}  // namespace lathe::jinja
