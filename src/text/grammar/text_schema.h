#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/json.h"
#include "text/grammar/pattern.h"

// Grammars and regular expressions, as values that go wherever the schema of an answer does. They
// are binary values, which no JSON text can spell.
namespace lathe::grammar {

enum class Notation : uint8_t {
  kGbnf,
  kRegex,         // which the whole text must match
  kTrimmedRegex,  // the same, for a text that may not start with white space
};

// `Pattern::json` makes of it the plain texts that the source describes.
Json text_schema(Notation notation, std::string_view source);
// Throws `SchemaError`.
std::shared_ptr<const Pattern::Node> compile_text_schema(const Json& schema);

}  // namespace lathe::grammar
