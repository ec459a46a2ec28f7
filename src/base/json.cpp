#include "base/json.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/placeholder.h"
#include "base/utf8.h"

namespace lathe {
namespace {

// As in Python, a repeated key keeps its first place and its last value. Repeats are found by
// sorting, because a sender can choose keys that collide in a hash table.
Json make_json_object(std::vector<std::string>& keys, Json::array_t& values) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    const int comparison = keys[a].compare(keys[b]);
    return comparison != 0 ? comparison < 0 : a < b;
  });
  std::vector<bool> repeated(keys.size());
  for (size_t i = order.size(); i-- > 1;) {
    if (keys[order[i]] != keys[order[i - 1]]) continue;
    values[order[i - 1]] = std::move(values[order[i]]);
    repeated[order[i]] = true;
  }

  Json object = Json::object();
  auto& members = object.get_ref<Json::object_t&>();
  members.reserve(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!repeated[i]) members.emplace_back(std::move(keys[i]), std::move(values[i]));
  }
  return object;
}

// The library's own builder searches an object for every key that it adds.
class JsonBuilder final : public nlohmann::json_sax<Json> {
 public:
  JsonBuilder(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  Json take_result() { return std::move(levels_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool key(string_t& name) override {
    levels_.back().keys.push_back(name);
    return true;
  }
  bool end_object() override {
    return close(make_json_object(levels_.back().keys, levels_.back().values));
  }
  bool end_array() override { return close(std::move(levels_.back().values)); }

  bool parse_error(size_t bytes_read, const std::string& /*token*/,
                   const Json::exception& error) override {
    const size_t offset = std::min(std::max<size_t>(bytes_read, 1) - 1, text_.size());
    const std::string_view rest = text_.substr(offset);
    if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
      fail_at(offset, "NaN and Infinity are not JSON; write a finite number or null");
    }
    fail_at(offset, cause_of(error.what()));
  }

  [[noreturn]] void fail_at(size_t offset, std::string_view cause) const {
    const std::string_view before = text_.substr(0, offset);
    const size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0
    fail("{} is not valid JSON at line {}, column {}: {}", source_,
         std::count(before.begin(), before.end(), '\n') + 1, offset - line_start + 1, cause);
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  // Drops the library's error code and position, and its quotation of the input.
  static std::string cause_of(std::string_view message) {
    constexpr size_t kLongest = 160;
    message = message.substr(0, message.find("; last read"));
    for (const std::string_view prefix_end : {"] ", " - "}) {
      const size_t at = message.find(prefix_end);
      if (at != std::string_view::npos) message.remove_prefix(at + prefix_end.size());
    }
    return utf8::printable(message.substr(0, kLongest));
  }

  bool add(Json value) {
    levels_.back().values.push_back(std::move(value));
    return true;
  }
  bool open() {
    if (levels_.size() > kMaxJsonDepth) {
      fail("{} nests JSON more than {} levels deep", source_, kMaxJsonDepth);
    }
    levels_.emplace_back();
    return true;
  }
  bool close(Json value) {
    levels_.pop_back();
    return add(std::move(value));
  }

  std::string_view text_;
  std::string_view source_;
  std::vector<Level> levels_{1};  // the first holds the result
};

enum class Surrogate { kNone, kHigh, kLow };

Surrogate surrogate_at(std::string_view text, size_t offset) {
  const std::string_view escape = text.substr(offset, 6);
  if (escape.size() < 6 || !escape.starts_with("\\u")) return Surrogate::kNone;
  unsigned code = 0;
  std::from_chars(escape.data() + 2, escape.data() + 6, code, 16);
  if (code < 0xD800 || code > 0xDFFF) return Surrogate::kNone;
  return code < 0xDC00 ? Surrogate::kHigh : Surrogate::kLow;
}

// JavaScript clients send half a pair when they cut a string inside an emoji. Gives nothing if
// there is none, which spares the copy.
std::optional<std::string> replace_lone_surrogates(std::string_view text) {
  std::optional<std::string> replaced;
  for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    const Surrogate first = surrogate_at(text, at);
    if (first == Surrogate::kHigh && surrogate_at(text, at + 6) == Surrogate::kLow) {
      at += 6;
    } else if (first != Surrogate::kNone) {
      if (!replaced) replaced = text;
      replaced->replace(at + 2, 4, "FFFD");
    }
  }
  return replaced;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  if (const auto placeholder = recognize_placeholder(text)) {
    fail("{} is {}, not JSON", source, placeholder->description);
  }
  const std::optional<std::string> replaced = replace_lone_surrogates(text);
  if (replaced) text = *replaced;

  JsonBuilder builder(text, source);
  // The library would take a zero byte for the end, and ignore what follows.
  const size_t zero = text.find('\0');
  if (zero != std::string_view::npos) builder.fail_at(zero, "a zero byte; JSON must be UTF-8 text");
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.take_result();
}

Json read_json_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  refuse_placeholder(file);
  return parse_json(file.text(), path.string());
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lathe
