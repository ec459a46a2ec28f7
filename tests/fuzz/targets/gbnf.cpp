#include "fuzz/improvise.h"
#include "fuzz/targets.h"
#include "text/grammar/text_schema.h"

namespace lathe::fuzz {

void try_gbnf(std::string_view input) {
  const Json schema = grammar::text_schema(grammar::Notation::kGbnf, input);
  const Pattern pattern = Pattern::json(schema, schema, Pattern::Strictness::kStrict);
  const std::optional<std::string> text = improvise(pattern, input);
  require(!text || pattern.match(*text) == Pattern::Match::kWhole, "a reply is a whole text");
}

}  // namespace lathe::fuzz
