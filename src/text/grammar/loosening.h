#pragma once

#include <functional>

#include "base/json.h"

namespace lathe::grammar {

enum class Soundness {
  kSound,
  kPartly,      // some value satisfies the schema, but none may satisfy one of its parts
  kImpossible,  // none does
};

// Tries a part of a schema, with `$ref` pointing into `root`.
using SchemaTrial = std::function<Soundness(const Json& part, const Json& root)>;

// Removes each keyword that leaves no value for the part of the schema that has it, and no other.
// `root` is `schema`, or what its references point into.
void drop_contradictions(Json& schema, const Json& root, const SchemaTrial& trial);

// Only the schema's type and the names and types of its members, which is within every limit.
Json outline_of(const Json& schema);

}  // namespace lathe::grammar
