#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/json.h"
#include "text/grammar/budget.h"

namespace lathe::grammar {

// Why a part of a schema cannot be enforced. It is refused unless another option is left.
struct Fault : SchemaError {
  Fault(const Json* where, std::string_view name, const std::string& why)
      : SchemaError(why), schema(where), keyword(name) {}

  const Json* schema;
  std::string_view keyword;
};

// The JSON that a schema is part of.
class Document {
 public:
  Document(const Json& schema, const Json& root, Budget& budget)
      : schema_(schema), root_(root), budget_(budget) {}

  // The target of a `$ref`. Throws `SchemaError`.
  const Json& resolve(std::string_view reference);
  // Throws a `SchemaError` that names the keyword, if any, and the path of the schema that has it.
  [[noreturn]] void refuse(const Json* schema, std::string_view keyword,
                           std::string_view why) const;

 private:
  void find_anchors(const Json& json);
  const Json* child(const Json& parent, const std::string& name);

  const Json& schema_;
  const Json& root_;
  Budget& budget_;
  // A look-up in the JSON itself is linear, and `$defs` may be long.
  std::unordered_map<const Json*, std::unordered_map<std::string_view, const Json*>> members_;
  std::optional<std::unordered_map<std::string, const Json*>> anchors_;  // as references spell them
};

}  // namespace lathe::grammar
