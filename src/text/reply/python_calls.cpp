#include "text/reply/python_calls.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/json_members.h"
#include "base/strings.h"
#include "text/reply/json_calls.h"
#include "text/reply/scanning.h"

namespace lathe::reply {
namespace {

// JSON's, then Python's.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPythonConstants = {
    {{"true", "True"}, {"false", "False"}, {"null", "None"}}};

// A pattern for any order has a node for each subset of the arguments.
constexpr size_t kMostInAnyOrder = 6;
// Patterns are freed recursively, and each argument lengthens the chain.
constexpr size_t kMostKeywords = 64;

bool is_keyword(std::string_view key) {
  return !key.empty() && std::ranges::all_of(key, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  });
}

// Whether the schema is just a list of arguments, each with a schema of its own.
bool takes_keywords(const Json& schema) {
  constexpr std::string_view kPlainKeys =
      "type properties required additionalProperties title description default examples "
      "$schema $id $comment $defs definitions";
  const Json& properties = member_of(schema, "properties");
  if (!properties.is_object() || properties.empty() || properties.size() > kMostKeywords) {
    return false;
  }
  const auto is_declared = [&](const Json& name) {
    return name.is_string() && properties.contains(name.get<std::string>());
  };
  return std::ranges::all_of(
             schema.get_ref<const Json::object_t&>(),
             [&](const auto& each) { return is_in_list(each.first, kPlainKeys); }) &&
         std::ranges::all_of(properties.get_ref<const Json::object_t&>(),
                             [](const auto& each) { return is_keyword(each.first); }) &&
         std::ranges::all_of(member_of(schema, "required"), is_declared);
}

class KeywordArguments {
 public:
  KeywordArguments(const Tool& tool, size_t& steps) {
    const Json& root = *tool.parameters;
    for (const auto& [name, schema] : root.at("properties").get_ref<const Json::object_t&>()) {
      std::vector values{
          counted(Pattern::json(schema, root, tool.strictness, Pattern::Order::kAny), steps)};
      for (const auto& [json, python] : kPythonConstants) {
        if (values[0].match(json) == Pattern::Match::kWhole) values.push_back(literal(python));
      }
      if (is_among(Json(name), member_of(root, "required"))) required_ |= bit(arguments_.size());
      arguments_.push_back(Pattern::sequence({literal(name + "="), Pattern::choice(values)}));
    }
  }

  // `past` has a bit for each argument that may come no more.
  Pattern after(uint64_t past) {
    if (const auto known = rests_.find(past); known != rests_.end()) return known->second;
    std::vector<Pattern> next;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if ((past & bit(i)) != 0) continue;
      const uint64_t skipped = arguments_.size() > kMostInAnyOrder ? (bit(i) - 1) & ~past : 0;
      if ((skipped & required_) != 0) break;
      next.push_back(Pattern::sequence({arguments_[i], after(past | skipped | bit(i))}));
    }
    Pattern rest = Pattern::choice(next);
    if (past != 0) rest = Pattern::sequence({literal(","), Pattern::whitespace(), rest});
    if ((required_ & ~past) == 0) rest = Pattern::optional(rest);
    return rests_.emplace(past, rest).first->second;
  }

 private:
  static uint64_t bit(size_t index) { return uint64_t{1} << index; }

  std::vector<Pattern> arguments_;
  uint64_t required_ = 0;
  std::map<uint64_t, Pattern> rests_;
};

// What keywords cannot say is written as `**{...}`.
Pattern python_arguments(const Tool& tool, size_t& steps) {
  if (takes_keywords(*tool.parameters)) return KeywordArguments(tool, steps).after(0);
  const Pattern object = counted(json_arguments(tool), steps);
  const Pattern unpacked = Pattern::sequence({literal("**"), object});
  return object.match("{}") == Pattern::Match::kWhole ? Pattern::optional(unpacked) : unpacked;
}

// Rewrites the arguments as JSON while they arrive.
class PythonCallReader {
 public:
  void operator()(std::string_view& text, Pieces& pieces) {
    for (Place next = read(text, pieces); next != place_; next = read(text, pieces)) place_ = next;
  }

 private:
  enum class Place { kBeforeList, kName, kKey, kValue };

  // Returns the place that it has come to.
  Place read(std::string_view& text, Pieces& pieces) {
    switch (place_) {
      case Place::kBeforeList:
        return take_through(text, {"["}).marker.empty() ? place_ : Place::kName;
      case Place::kName:
        return read_name(text, pieces);
      case Place::kKey:
        return read_key(text, pieces);
      case Place::kValue:
        return read_value(text, pieces);
    }
    return place_;
  }

  Place read_name(std::string_view& text, Pieces& pieces) {
    text = without_leading(text, " \t\r\n,(");
    const size_t end = text.find('(');
    if (end == std::string_view::npos) return place_;
    emit(pieces, ReplyPiece::Kind::kCallName, text.substr(0, end));
    text.remove_prefix(end + 1);
    closing_ = "{}";
    return Place::kKey;
  }

  Place read_key(std::string_view& text, Pieces& pieces) {
    text = without_leading(text, " \t\r\n,*");
    if (text.starts_with(')')) {
      text.remove_prefix(1);
      write(pieces, closing_);
      return Place::kName;
    }
    value_ = {};
    if (text.starts_with('{')) {
      closing_ = "";
      return Place::kValue;
    }
    const size_t end = text.find('=');
    if (end == std::string_view::npos) return place_;
    write(pieces, fmt::format("{}{}: ", std::exchange(closing_, "}") == "{}" ? "{" : ", ",
                              dump_json(text.substr(0, end))));
    text.remove_prefix(end + 1);
    return Place::kValue;
  }

  Place read_value(std::string_view& text, Pieces& pieces) {
    if (text.empty()) return place_;
    if (value_.begun() || contains("\"{[", text.front())) {
      write(pieces, value_.take(text));
      return value_.ended() ? Place::kKey : place_;
    }
    const size_t end = text.find_first_of(",)");
    if (end == std::string_view::npos) return place_;
    std::string_view word = text.substr(0, end);
    for (const auto& [json, python] : kPythonConstants) word = word == python ? json : word;
    write(pieces, word);
    text.remove_prefix(end);
    return Place::kKey;
  }

  static void write(Pieces& pieces, std::string_view json) {
    emit(pieces, ReplyPiece::Kind::kCallArguments, json);
  }

  Place place_ = Place::kBeforeList;
  std::string_view closing_;  // what the call's JSON still lacks if no argument follows
  JsonExtent value_;
};

}  // namespace

// Not through `any_tool`, which would count an argument's steps once for each way to it.
Pattern python_call(Tools tools) {
  size_t steps = 0;
  return Pattern::choice(transformed(tools, [&](const Tool& tool) {
    return naming_tool(tool, [&] {
      return Pattern::sequence(
          {literal(tool.name + "("), python_arguments(tool, steps), literal(")")});
    });
  }));
}

CallReader python_call_reader(Tools /*tools*/) { return PythonCallReader(); }

std::string python_call_text(const PastCall& call) {
  if (call.object == nullptr) return fmt::format("{}({})", call.name, call.arguments);
  std::string text;
  for (const auto& [key, value] : call.object->get_ref<const Json::object_t&>()) {
    std::string written = dump_spaced_json(value);
    for (const auto& [json, python] : kPythonConstants) {
      if (written == json) written = python;
    }
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", key, written);
  }
  return fmt::format("{}({})", call.name, text);
}

}  // namespace lathe::reply
