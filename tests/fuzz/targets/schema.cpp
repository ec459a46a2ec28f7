#include "fuzz/improvise.h"
#include "fuzz/targets.h"
#include "text/grammar/validator.h"

namespace lathe::fuzz {
namespace {

// The tests' validator knows neither the older drafts nor ECMA-262's patterns.
bool validator_reads(const Json& json) {
  if (!json.is_structured()) return true;
  for (const auto& entry : json.items()) {
    const std::string& key = entry.key();
    const Json& value = entry.value();
    const bool is_count = key.ends_with("Length") || key.ends_with("nItems") ||
                          key.ends_with("xItems") || key.ends_with("nProperties") ||
                          key.ends_with("xProperties");
    if (key.starts_with("pattern") || key == "nullable" || key.starts_with("x-") ||
        (key == "items" && value.is_array()) ||
        (is_count && value.is_number() && value > INT32_MAX) || !validator_reads(value)) {
      return false;
    }
  }
  return true;
}

bool is_valid(const Json& schema, const std::string& reply) {
  try {
    return !validator_reads(schema) || grammar::Validator(dump_json(schema)).accepts(reply);
  } catch (const Json::exception&) {
    return true;  // a form of a keyword that it does not know
  }
}

}  // namespace

void try_schema(std::string_view input) {
  const Json schema = parse_json(input, "the schema");
  const auto loose = improvise(Pattern::json(schema, schema, Pattern::Strictness::kLoose), input);
  require(!loose || Json::accept(*loose), "a reply is JSON");
  const auto strict = improvise(Pattern::json(schema, schema, Pattern::Strictness::kStrict), input);
  if (strict) require(Json::accept(*strict) && is_valid(schema, *strict), *strict + " is valid");
}

}  // namespace lathe::fuzz
