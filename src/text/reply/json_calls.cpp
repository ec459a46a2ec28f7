#include "text/reply/json_calls.h"

#include "text/reply/scanning.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kNameKey = R"("name": ")";

class JsonCallReader {
 public:
  explicit JsonCallReader(const NamePlace& name) : name_(name) {}

  void operator()(std::string_view& text, Pieces& pieces) {
    for (Place next = read(text, pieces); next != place_; next = read(text, pieces)) place_ = next;
  }

 private:
  enum class Place { kBetweenCalls, kName, kAfterName, kArguments };

  // Returns the place that it has come to.
  Place read(std::string_view& text, Pieces& pieces) {
    switch (place_) {
      case Place::kBetweenCalls:
        return take_through(text, {name_.after}).marker.empty() ? place_ : Place::kName;
      case Place::kName:
        return read_name(text, pieces);
      case Place::kAfterName:
        text.remove_prefix(find_marker(text, {"{"}).before.size());
        arguments_ = {};
        return text.empty() ? place_ : Place::kArguments;
      case Place::kArguments:
        emit(pieces, ReplyPiece::Kind::kCallArguments, arguments_.take(text));
        return arguments_.ended() ? Place::kBetweenCalls : place_;
    }
    return place_;
  }

  Place read_name(std::string_view& text, Pieces& pieces) const {
    const size_t end = text.find_first_of(name_.ending_bytes);
    if (end == std::string_view::npos) return place_;
    std::string_view name = text.substr(0, end);
    if (!name_.suffix.empty()) name = name.substr(0, name.rfind(name_.suffix));
    emit(pieces, ReplyPiece::Kind::kCallName, name);
    text.remove_prefix(end);
    return name.empty() ? Place::kBetweenCalls : Place::kAfterName;
  }

  NamePlace name_;
  Place place_ = Place::kBetweenCalls;
  JsonExtent arguments_;
};

}  // namespace

Pattern json_arguments(const Tool& tool) {
  const Json& schema = *tool.parameters;
  return Pattern::json(schema, schema, tool.strictness, Pattern::Order::kAny);
}

std::string dump_spaced_json(const Json& value) {
  std::string text;
  bool in_string = false;
  bool escaped = false;
  for (const char byte : dump_json(value)) {
    text += byte;
    if (byte == '"' && !escaped) in_string = !in_string;
    escaped = byte == '\\' && !escaped;
    if (!in_string && (byte == ',' || byte == ':')) text += ' ';
  }
  return text;
}

CallReader named_json_reader(const NamePlace& name) { return JsonCallReader(name); }

Pattern json_call_members(Tools tools, std::string_view arguments_key) {
  const auto name_and_arguments = [&](const Tool& tool) {
    return Pattern::sequence(
        {literal(fmt::format(R"({}", "{}": )", tool.name, arguments_key)), json_arguments(tool)});
  };
  return Pattern::sequence({literal(kNameKey), any_tool(tools, name_and_arguments)});
}

Pattern json_call(Tools tools) {
  return Pattern::sequence({literal("{"), json_call_members(tools, "arguments"), literal("}")});
}

std::string json_call_text(const PastCall& call) {
  return fmt::format(R"({{"name": "{}", "arguments": {}}})", escaped_for_json(call.name),
                     call.arguments);
}

CallReader json_call_reader(Tools /*tools*/) { return named_json_reader({kNameKey, "\""}); }

}  // namespace lathe::reply
