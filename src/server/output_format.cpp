#include "server/output_format.h"

#include <nlohmann/json.hpp>

#include "text/grammar/grammar.h"

namespace lathe::server {

Json any_object_schema() { return {{"type", "object"}}; }

std::optional<Json> read_output_format(const Field& format) {
  if (format.is_empty() || format["type"].equals("text")) return std::nullopt;
  const Field nested = format["json_schema"]["schema"];
  const Field schema = nested ? nested : format["schema"];
  if (format["type"].equals("json_object")) return schema ? schema.object() : any_object_schema();
  if (!format["type"].equals("json_schema")) {
    format.reject("must have the type text, json_object or json_schema");
  }
  if (!schema) format.reject("has the type json_schema, but no schema");
  return schema.object();
}

std::optional<Json> read_response_schema(const Field& body) {
  std::optional<Json> schema = read_output_format(body["response_format"]);
  const Field bare = body["json_schema"];
  if (!bare || bare.equals("")) return schema;
  if (schema) bare.reject("and response_format are both given; leave one out");
  return bare.object();
}

void constrain(Request& request, const Json& schema, const Field& origin, const Service& service) {
  try {
    request.grammar = std::make_shared<Grammar>(
        Pattern::json(schema, schema, Pattern::Strictness::kStrict), service.engine.tokenizer());
  } catch (const SchemaError& error) {
    origin.reject(fmt::format("cannot be enforced: {}", error.what()));
  }
}

void read_constraint(const Field& body, const Service& service, Request& request) {
  const std::optional<Json> schema = read_response_schema(body);
  const Field origin = body[body["json_schema"].is_object() ? "json_schema" : "response_format"];
  if (schema) constrain(request, *schema, origin, service);
}

}  // namespace lathe::server
