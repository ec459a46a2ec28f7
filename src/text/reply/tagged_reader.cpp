#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "text/reply/parameters.h"
#include "text/reply/scanning.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

std::string escaped_for_json(std::string_view text) {
  const std::string quoted = dump_json(text);
  return quoted.substr(1, quoted.size() - 2);
}

class TaggedCallReader {
 public:
  TaggedCallReader(Tools tools, const CallTags& tags)
      : tools_(tools.begin(), tools.end()), tags_(tags) {}

  void operator()(std::string_view& text, Pieces& pieces) {
    for (Place next = read(text, pieces); next != place_; next = read(text, pieces)) place_ = next;
  }

 private:
  // Strings, arrays and objects may be long, so they are passed on as they arrive. Any other
  // value must be whole before its type is known.
  enum class Place {
    kBetweenCalls,
    kName,
    kBetweenArguments,
    kKey,
    kBeforeValue,
    kString,
    kContainer,
    kOtherValue,
    kIgnoredValue,
  };

  // Returns the place that it has come to.
  Place read(std::string_view& text, Pieces& pieces) {
    switch (place_) {
      case Place::kBetweenCalls:
        return skip_through(text, tags_.name_open) ? Place::kName : place_;
      case Place::kName:
        return read_name(text, pieces);
      case Place::kBetweenArguments:
        return read_between_arguments(text, pieces);
      case Place::kKey:
        return gather(text, tags_.key_close, key_) ? Place::kBeforeValue : place_;
      case Place::kBeforeValue:
        return tags_.value_open.empty() || skip_through(text, tags_.value_open)
                   ? begin_value(pieces)
                   : place_;
      case Place::kString:
        return read_string(text, pieces);
      case Place::kContainer:
        return read_container(text, pieces);
      case Place::kOtherValue:
        if (!gather(text, tags_.value_close, value_)) return place_;
        write(pieces, typed_value(value_, parameter_schema(*root_, key_), *root_));
        return Place::kBetweenArguments;
      case Place::kIgnoredValue:
        return skip_through(text, tags_.value_close) ? Place::kBetweenArguments : place_;
    }
    return place_;
  }

  Place read_name(std::string_view& text, Pieces& pieces) {
    const size_t end = text.find_first_of("<> \t\r\n");
    if (end == std::string_view::npos) return place_;
    if (end == 0) return Place::kBetweenCalls;
    const std::string_view name = text.substr(0, end);
    text.remove_prefix(end);
    const auto tool = std::find_if(tools_.begin(), tools_.end(),
                                   [&](const Tool& known) { return known.name == name; });
    root_ = tool != tools_.end() ? tool->parameters : std::make_shared<const Json>();
    keys_.clear();
    emit(pieces, ReplyPiece::Kind::kCallName, name);
    write(pieces, "{");
    return Place::kBetweenArguments;
  }

  Place read_between_arguments(std::string_view& text, Pieces& pieces) {
    const Found found = take_through(text, {tags_.key_open, tags_.arguments_close});
    if (found.marker.empty()) return place_;
    key_.clear();
    if (found.marker == tags_.key_open) return Place::kKey;
    write(pieces, "}");
    return Place::kBetweenCalls;
  }

  Place begin_value(Pieces& pieces) {
    if (!keys_.insert(key_).second) return Place::kIgnoredValue;
    write(pieces, fmt::format("{}{}: ", keys_.size() > 1 ? ", " : "", dump_json(key_)));
    const Json& schema = parameter_schema(*root_, key_);
    const Json type = schema.is_object() ? schema.value("type", Json()) : Json();
    value_.clear();
    container_ = {};
    if (type == "array" || type == "object") return Place::kContainer;
    if (type != "string") return Place::kOtherValue;
    write(pieces, "\"");
    return Place::kString;
  }

  Place read_string(std::string_view& text, Pieces& pieces) {
    const Found found = take_through(text, {tags_.value_close});
    write(pieces, escaped_for_json(found.before));
    if (found.marker.empty()) return place_;
    write(pieces, "\"");
    return Place::kBetweenArguments;
  }

  Place read_container(std::string_view& text, Pieces& pieces) {
    if (text.empty()) return place_;
    if (!container_.begun() && text[0] != '{' && text[0] != '[') return Place::kOtherValue;
    write(pieces, container_.take(text));
    return container_.ended() ? Place::kIgnoredValue : place_;
  }

  static bool skip_through(std::string_view& text, std::string_view marker) {
    return !take_through(text, {marker}).marker.empty();
  }

  static bool gather(std::string_view& text, std::string_view marker, std::string& gathered) {
    const Found found = take_through(text, {marker});
    gathered += found.before;
    return !found.marker.empty();
  }

  static void write(Pieces& pieces, std::string_view json) {
    emit(pieces, ReplyPiece::Kind::kCallArguments, json);
  }

  std::vector<Tool> tools_;
  CallTags tags_;

  Place place_ = Place::kBetweenCalls;
  std::shared_ptr<const Json> root_;  // the schema of the call's tool
  std::set<std::string> keys_;        // that the call has had
  std::string key_;
  std::string value_;
  JsonExtent container_;
};

}  // namespace

CallReader tagged_call_reader(Tools tools, const CallTags& tags) {
  return TaggedCallReader(tools, tags);
}

}  // namespace lathe::reply
