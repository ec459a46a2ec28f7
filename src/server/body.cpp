#include "server/body.h"

#include <nlohmann/json.hpp>

#include "engine/request.h"

namespace lathe::server {
namespace {

// The position of the quote that closes the string at `start`, or the text's size.
size_t closing_quote(std::string_view text, size_t start) {
  for (size_t at = text.find('"', start + 1); at < text.size(); at = text.find('"', at + 1)) {
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
  return text.size();
}

// Counts punctuation, which is exact enough for valid JSON and needs no memory.
void check_value_counts(std::string_view text) {
  if (text.size() <= kMaxBodyStringsAndObjects) return;
  size_t values = 0;
  size_t strings_and_objects = 0;
  size_t keys = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') at = closing_quote(text, at);
    values += byte == ',' || byte == '[' || byte == '{' ? 1 : 0;
    strings_and_objects += byte == '"' || byte == '{' ? 1 : 0;
    keys += byte == ':' ? 1 : 0;
  }
  if (values > kMaxBodyValues) {
    fail("the request body has over {} values; send less at once", kMaxBodyValues);
  }
  if (strings_and_objects > kMaxBodyStringsAndObjects + keys) {
    fail("the request body has over {} strings and objects; send less at once",
         kMaxBodyStringsAndObjects);
  }
}

}  // namespace

Json parse_body(std::string_view text) {
  Json body;
  try {
    check_value_counts(text);
    body = parse_json(text, "the request body");
  } catch (const Error& error) {
    throw RequestError("", error.what());
  }
  if (!body.is_object()) throw RequestError("", "the request body must be a JSON object");
  return body;
}

std::optional<Json> parse_object(std::string_view text) {
  try {
    return parse_body(text);
  } catch (const RequestError&) {
    return std::nullopt;
  }
}

}  // namespace lathe::server
