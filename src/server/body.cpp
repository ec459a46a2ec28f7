#include "server/body.h"

#include <nlohmann/json.hpp>

#include "base/json_reader.h"
#include "engine/request.h"
#include "server/http.h"

namespace lathe::server {

Json parse_any_body(std::string_view text) {
  try {
    JsonReader reader{.source = "the request body",
                      .most_values_and_keys = kMaxBodyValues,
                      .most_strings_and_objects = kMaxBodyStringsAndObjects};
    return reader.read(text);
  } catch (const Error& error) {
    throw RequestError("", error.what());
  }
}

Json parse_body(std::string_view text) {
  Json body = parse_any_body(text);
  if (!body.is_object()) throw RequestError("", "the request body must be a JSON object");
  return body;
}

Field read_body(Exchange& exchange) {
  Field body = peek_body(exchange);
  exchange.parsed_body.reset();
  return body;
}

Field peek_body(Exchange& exchange) {
  if (!exchange.parsed_body) {
    exchange.parsed_body = std::make_shared<const Json>(parse_body(exchange.take_body()));
  }
  return Field(exchange.parsed_body);
}

std::optional<Json> parse_object(std::string_view text) {
  try {
    return parse_body(text);
  } catch (const RequestError&) {
    return std::nullopt;
  }
}

}  // namespace lathe::server
