#include "text/reply/bare_key_calls.h"

#include <nlohmann/json.hpp>
#include <string>

#include "base/strings.h"
#include "text/reply/scanning.h"

namespace lathe::reply {
namespace {

// Rewrites the arguments as JSON while they arrive.
class BareKeyCallReader {
 public:
  BareKeyCallReader(std::string_view name_open, std::string_view quote)
      : name_open_(name_open), quote_(quote), quoted_key_end_(std::string(quote) + ':') {}

  void operator()(std::string_view& text, Pieces& pieces) {
    for (size_t before = 0; before != text.size();) {
      before = text.size();
      place_ = read(text, pieces);
    }
  }

 private:
  enum class Place { kBetweenCalls, kName, kBeforeKey, kValues, kString };

  // Returns the place that it has come to, and never moves on without taking some text.
  Place read(std::string_view& text, Pieces& pieces) {
    switch (place_) {
      case Place::kBetweenCalls:
        return take_through(text, {name_open_}).marker.empty() ? place_ : Place::kName;
      case Place::kName:
        return read_name(text, pieces);
      case Place::kBeforeKey:
        return read_key(text, pieces);
      case Place::kValues:
        return read_values(text, pieces);
      case Place::kString:
        return read_string(text, pieces);
    }
    return place_;
  }

  Place read_name(std::string_view& text, Pieces& pieces) {
    const size_t end = text.find('{');
    if (end == std::string_view::npos) return place_;
    if (end == 0) {
      text.remove_prefix(1);
      return Place::kBetweenCalls;
    }
    emit(pieces, ReplyPiece::Kind::kCallName, text.substr(0, end));
    text.remove_prefix(end);
    return read_values(text, pieces);
  }

  Place read_key(std::string_view& text, Pieces& pieces) {
    text = without_leading(text);
    if (text.starts_with('}')) return read_values(text, pieces);
    const bool is_quoted = text.starts_with(quote_);
    std::string_view rest = text.substr(is_quoted ? quote_.size() : 0);
    const Found key = take_through(rest, {is_quoted ? std::string_view(quoted_key_end_) : ":"});
    if (key.marker.empty()) return place_;
    write(pieces, dump_json(key.before) + ": ");
    text = rest;
    return Place::kValues;
  }

  Place read_values(std::string_view& text, Pieces& pieces) {
    if (text.starts_with(quote_)) {
      text.remove_prefix(quote_.size());
      write(pieces, "\"");
      return Place::kString;
    }
    if (quote_.starts_with(text)) return place_;
    const char byte = text.front();
    text.remove_prefix(1);
    if (!contains(kWhiteSpace, byte))
      write(pieces, byte == ',' ? ", " : std::string_view(&byte, 1));
    if (byte == '{' || byte == '[') open_ += byte;
    if (byte == '}' || byte == ']') open_.pop_back();
    if (open_.empty()) return Place::kBetweenCalls;
    return open_.back() == '{' && (byte == '{' || byte == ',') ? Place::kBeforeKey : Place::kValues;
  }

  Place read_string(std::string_view& text, Pieces& pieces) const {
    const Found found = take_through(text, {quote_});
    write(pieces, escaped_for_json(found.before));
    if (found.marker.empty()) return place_;
    write(pieces, "\"");
    return Place::kValues;
  }

  static void write(Pieces& pieces, std::string_view json) {
    emit(pieces, ReplyPiece::Kind::kCallArguments, json);
  }

  std::string_view name_open_;
  std::string_view quote_;
  std::string quoted_key_end_;

  Place place_ = Place::kBetweenCalls;
  std::string open_;  // the brackets that are yet to be closed
};

}  // namespace

Pattern bare_key_call(Tools tools, std::string_view quote) {
  return any_tool(tools, [&](const Tool& tool) {
    return Pattern::sequence(
        {literal(tool.name), Pattern::bare_key_json(*tool.parameters, tool.strictness, quote)});
  });
}

CallReader bare_key_call_reader(std::string_view name_open, std::string_view quote) {
  return BareKeyCallReader(name_open, quote);
}

}  // namespace lathe::reply
