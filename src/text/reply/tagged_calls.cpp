#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/reply/parameters.h"
#include "text/reply/scanning.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

Pattern::Match match_run(std::string_view text, const CallTags::Run& run) {
  for (const std::string_view tag : run) {
    if (text.size() < tag.size() && tag.starts_with(text)) return Pattern::Match::kBeginning;
    if (!text.starts_with(tag)) return Pattern::Match::kNone;
    text = without_leading(text.substr(tag.size()));
  }
  return Pattern::Match::kWhole;
}

class TaggedCallReader {
 public:
  TaggedCallReader(Tools tools, const CallTags& tags)
      : tools_(tools.begin(), tools.end()), tags_(tags), value_endings_(tags.value_endings()) {
    if (!tags.arguments_close.empty())
      no_key_ = fmt::format("{}{}", tags.key_open, tags.arguments_close);
  }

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
    kAfterContainer,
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
        if (!tags_.string_open.empty()) return read_type(text, pieces);
        return tags_.value_open.empty() || skip_through(text, tags_.value_open)
                   ? begin_value(declared_type(*root_, key_), pieces)
                   : place_;
      case Place::kString:
        return read_string(text, pieces);
      case Place::kContainer:
        return read_container(text, pieces);
      case Place::kOtherValue:
        return read_other_value(text, pieces);
      case Place::kAfterContainer:
        return skip_through(text, tags_.value_close) ? Place::kBetweenArguments : place_;
    }
    return place_;
  }

  Place read_name(std::string_view& text, Pieces& pieces) {
    const size_t end = text.find_first_of("<>\" \t\r\n");
    if (end == std::string_view::npos) return place_;
    if (end == 0) return Place::kBetweenCalls;
    const std::string_view name = text.substr(0, end);
    text.remove_prefix(end);
    const auto tool =
        std::ranges::find_if(tools_, [&](const Tool& known) { return known.name == name; });
    const bool needs_schema = tool != tools_.end() && tags_.string_open.empty();
    root_ = needs_schema ? tool->parameters : std::make_shared<const Json>();
    arguments_.clear();
    open_.clear();
    emit(pieces, ReplyPiece::Kind::kCallName, name);
    write(pieces, "{");
    return Place::kBetweenArguments;
  }

  Place read_between_arguments(std::string_view& text, Pieces& pieces) {
    Found found;
    do {
      found = no_key_.empty() ? take_through(text, {tags_.key_open, tags_.call_close})
                              : take_through(text, {no_key_, tags_.key_open, tags_.call_close});
    } while (!found.marker.empty() && found.marker == no_key_);
    if (found.marker.empty()) return place_;
    key_.clear();
    if (found.marker == tags_.key_open) return Place::kKey;
    write_open_arguments(pieces);
    write(pieces, "}");
    return Place::kBetweenCalls;
  }

  // What is no string may be a container, which its first byte will tell.
  Place read_type(std::string_view& text, Pieces& pieces) {
    const std::string_view tag = take_through(text, {tags_.string_open, tags_.value_open}).marker;
    if (tag.empty()) return place_;
    return begin_value(tag == tags_.string_open ? "string" : "object", pieces);
  }

  Place begin_value(const Json& type, Pieces& pieces) {
    value_.clear();
    container_ = {};
    if (type == "array" || type == "object") return Place::kContainer;
    if (type != "string") return Place::kOtherValue;
    write_key(pieces, key_);
    write(pieces, "\"");
    return Place::kString;
  }

  // Removes what is certainly part of the value, and its closing tag if the call goes on after it.
  Found take_value(std::string_view& text) const {
    Found found{text, {}};
    for (size_t at = 0; at < found.before.size(); ++at) {
      at += possible_start(text.substr(at), tags_.value_close);
      auto best = Pattern::Match::kNone;
      for (const CallTags::Run& run : value_endings_)
        best = std::max(best, match_run(text.substr(at), run));
      if (best == Pattern::Match::kNone) continue;
      found = {text.substr(0, at), best == Pattern::Match::kWhole ? tags_.value_close : ""};
    }
    text.remove_prefix(found.before.size() + found.marker.size());
    return found;
  }

  Place read_string(std::string_view& text, Pieces& pieces) {
    const Found found = take_value(text);
    write(pieces, escaped_for_json(found.before));
    if (found.marker.empty()) return place_;
    write(pieces, "\"");
    return Place::kBetweenArguments;
  }

  Place read_other_value(std::string_view& text, Pieces& pieces) {
    const Found found = take_value(text);
    value_ += found.before;
    if (found.marker.empty()) return place_;
    std::vector<std::string> readings = readings_of(*root_, key_, value_);
    if (readings.size() > 1 && ties_arguments(*root_)) {
      open_.push_back({key_, std::move(readings)});
    } else {
      write_key(pieces, key_);
      write(pieces, readings.front());
    }
    return Place::kBetweenArguments;
  }

  void write_open_arguments(Pieces& pieces) {
    if (open_.empty()) return;
    try {
      settle_readings(*root_, parse_json(arguments_ + "}", "the arguments"), open_);
    } catch (const Error&) {
      // Only a reply that no grammar held can be malformed, and the first readings will do for it.
    }
    for (const OpenArgument& argument : open_) {
      write_key(pieces, argument.name);
      write(pieces, argument.readings.front());
    }
  }

  Place read_container(std::string_view& text, Pieces& pieces) {
    if (text.empty()) return place_;
    if (!container_.begun()) {
      if (text[0] != '{' && text[0] != '[') return Place::kOtherValue;
      write_key(pieces, key_);
    }
    write(pieces, container_.take(text));
    return container_.ended() ? Place::kAfterContainer : place_;
  }

  static bool skip_through(std::string_view& text, std::string_view marker) {
    return !take_through(text, {marker}).marker.empty();
  }

  static bool gather(std::string_view& text, std::string_view marker, std::string& gathered) {
    const Found found = take_through(text, {marker});
    gathered += found.before;
    return !found.marker.empty();
  }

  void write_key(Pieces& pieces, const std::string& key) {
    write(pieces, fmt::format("{}{}: ", arguments_ == "{" ? "" : ", ", dump_json(key)));
  }

  void write(Pieces& pieces, std::string_view json) {
    arguments_ += json;
    emit(pieces, ReplyPiece::Kind::kCallArguments, json);
  }

  std::vector<Tool> tools_;
  CallTags tags_;
  std::vector<CallTags::Run> value_endings_;
  std::string no_key_;  // a key that was opened when none was left; see `grammar::TaggedArguments`

  Place place_ = Place::kBetweenCalls;
  std::shared_ptr<const Json> root_;  // the schema of the call's tool
  std::string arguments_;             // that have been passed on
  std::vector<OpenArgument> open_;    // whose types only the whole call can tell
  std::string key_;
  std::string value_;
  JsonExtent container_;
};

}  // namespace

Pattern tagged_call(Tools tools, std::string_view name_close, const grammar::TaggedTexts& texts) {
  return any_tool(tools, [&](const Tool& tool) {
    return Pattern::sequence({literal(tool.name + std::string(name_close)), Pattern::whitespace(),
                              Pattern::tagged_arguments(*tool.parameters, tool.strictness, texts)});
  });
}

CallReader tagged_call_reader(Tools tools, const CallTags& tags) {
  return TaggedCallReader(tools, tags);
}

}  // namespace lathe::reply
