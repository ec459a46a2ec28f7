#include "text/grammar/text_schema.h"

#include <nlohmann/json.hpp>

#include "text/grammar/gbnf.h"
#include "text/grammar/regex.h"
#include "text/grammar/strings.h"

namespace lathe::grammar {

Json text_schema(Notation notation, std::string_view source) {
  return Json::binary({source.begin(), source.end()}, static_cast<uint8_t>(notation));
}

std::shared_ptr<const Node> compile_text_schema(const Json& schema) {
  const Json::binary_t& bytes = schema.get_binary();
  const std::string source(bytes.begin(), bytes.end());
  const auto notation = static_cast<Notation>(bytes.subtype());
  if (notation == Notation::kGbnf) return gbnf::compile(source);
  Budget budget(kMaxSchemaSteps, "pattern");
  Regex regex;
  if (notation == Notation::kTrimmedRegex)
    regex.parts.push_back(parse_regex(R"((?![ \t\r\n]))", budget));
  regex.parts.push_back(parse_regex(source, budget));
  const Dfa dfa = compile_whole_regex(std::move(regex), budget);
  auto node =
      std::make_shared<StringValue>(StringReader(dfa, {}, StringReader::Escapes::kNone, budget));
  if (node->least_nesting() != 0)
    fail<SchemaError>("no text matches the pattern{}",
                      notation == Notation::kTrimmedRegex
                          ? ", since a chat's answer cannot start with white space"
                          : "");
  return node;
}

}  // namespace lathe::grammar
