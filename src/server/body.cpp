#include "server/body.h"

#include <nlohmann/json.hpp>

#include "base/json_reader.h"
#include "engine/request.h"
#include "server/http.h"

namespace lathe::server {
namespace {

void check_value_counts(std::string_view text) {
  if (text.size() <= kMaxBodyStringsAndObjects) return;
  const JsonCounts counts = count_json(text, kMaxBodyValues);
  if (counts.values_and_keys > kMaxBodyValues) {
    fail("the request body has over {} values and keys; send less at once", kMaxBodyValues);
  }
  if (counts.strings_and_objects > kMaxBodyStringsAndObjects) {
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

Json read_body(Exchange& exchange) { return parse_body(exchange.take_body()); }

std::optional<Json> parse_object(std::string_view text) {
  try {
    return parse_body(text);
  } catch (const RequestError&) {
    return std::nullopt;
  }
}

}  // namespace lathe::server
