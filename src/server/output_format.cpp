#include "server/output_format.h"

#include <nlohmann/json.hpp>

#include "server/body.h"
#include "text/grammar/grammar.h"
#include "text/grammar/text_schema.h"

namespace lathe::server {
namespace {

Json any_object_schema() { return {{"type", "object"}}; }

// As OpenAI's `response_format`.
std::optional<Json> read_typed_format(const Field& format) {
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

// The schema itself, which vLLM's clients may send as a string.
std::optional<Json> read_bare_schema(const Field& schema) {
  if (!schema || schema.equals("")) return std::nullopt;
  if (!schema.is_string()) return schema.object();
  std::optional<Json> parsed = parse_object(schema.string());
  schema.expect(parsed.has_value(), "an object");
  return parsed;
}

std::optional<Json> read_ollama_format(const Field& format) {
  if (!format || format.equals("")) return std::nullopt;
  if (format.equals("json")) return any_object_schema();
  format.expect(format.is_object(), "\"json\" or a JSON schema");
  return format.json();
}

std::optional<Json> read_object_switch(const Field& wanted) {
  return wanted.boolean_or(false) ? std::optional(any_object_schema()) : std::nullopt;
}

std::optional<Json> read_grammar(const Field& source) {
  if (source.is_empty() || source.json() == false) return std::nullopt;
  return grammar::text_schema(grammar::Notation::kGbnf, source.string());
}

std::optional<Json> read_regex(const Field& source) {
  if (source.is_empty() || source.json() == false) return std::nullopt;
  return grammar::text_schema(grammar::Notation::kRegex, source.string());
}

// A chat drops the white space before its answer, so that cannot be part of the match.
std::optional<Json> read_chat_regex(const Field& source) {
  if (!read_regex(source)) return std::nullopt;
  return grammar::text_schema(grammar::Notation::kTrimmedRegex, source.string());
}

// A string in JSON is also a text in GBNF.
std::optional<Json> read_choices(const Field& choices) {
  if (choices.is_empty() || choices.json() == false) return std::nullopt;
  std::string source;
  for (const Field& choice : choices) {
    source += (source.empty() ? "root ::= " : "|") + dump_json(choice.string());
  }
  return grammar::text_schema(grammar::Notation::kGbnf, source);
}

struct AskedSchema {
  Json schema;
  Field origin;
};

std::optional<AskedSchema> find_schema(const Field& body, bool is_chat) {
  std::optional<AskedSchema> found;
  const auto consider = [&](const Field& origin, std::optional<Json> (*read)(const Field&)) {
    std::optional<Json> schema = read(origin);
    if (!schema) return;
    if (found && found->schema != *schema) {
      origin.reject(fmt::format("and {} are both given; leave one out", found->origin.name()));
    }
    found = AskedSchema{std::move(*schema), origin};
  };
  consider(body["response_format"], read_typed_format);
  if (body["text"].is_object()) consider(body["text"]["format"], read_typed_format);
  consider(body["output_config"]["format"], read_typed_format);
  consider(body["output_format"], read_typed_format);
  consider(body["format"], read_ollama_format);
  consider(body["json_schema"], read_bare_schema);
  consider(body["guided_json"], read_bare_schema);
  consider(body["grammar"], read_grammar);
  consider(body["guided_grammar"], read_grammar);
  consider(body["guided_regex"], is_chat ? read_chat_regex : read_regex);
  consider(body["guided_choice"], read_choices);
  const Field outputs = body["structured_outputs"];
  outputs["structural_tag"].refuse("is not supported; give a grammar instead");
  consider(outputs["json"], read_bare_schema);
  consider(outputs["json_object"], read_object_switch);
  consider(outputs["grammar"], read_grammar);
  consider(outputs["regex"], is_chat ? read_chat_regex : read_regex);
  consider(outputs["choice"], read_choices);
  if (found)
    body["grammar_lazy"].refuse("is not supported; have the grammar describe the whole answer");
  return found;
}

// Blames a failure of `enforce` on the field that asked.
template <class Enforce>
void compile_asked(const AskedSchema& asked, Enforce enforce) {
  try {
    enforce(Pattern::json(asked.schema, asked.schema, Pattern::Strictness::kStrict));
  } catch (const SchemaError& error) {
    asked.origin.reject(fmt::format("cannot be enforced: {}", error.what()));
  }
}

}  // namespace

std::optional<Json> read_response_schema(const Field& body) {
  std::optional<AskedSchema> asked = find_schema(body, true);
  if (!asked) return std::nullopt;
  // A chat's own refusal has OpenAI's name for the field.
  if (asked->origin.name() != "response_format") compile_asked(*asked, [](const Pattern&) {});
  return std::move(asked->schema);
}

void read_constraint(const Field& body, const Service& service, Request& request) {
  const std::optional<AskedSchema> asked = find_schema(body, false);
  if (!asked) return;
  compile_asked(*asked, [&](const Pattern& pattern) {
    request.grammar = std::make_shared<Grammar>(pattern, service.engine.tokenizer());
  });
}

}  // namespace lathe::server
