#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

// A tool's parameters one by one, for formats that write them so. `root` is the tool's schema.
namespace lathe::reply {

// Null if the schema lacks it.
const Json& keyword(const Json& schema, std::string_view name);
// For the members that `properties` does not list.
const Json& schema_of_others(const Json& schema);

// The schema that lists the parameters, which `root` may only refer to.
const Json& parameter_list(const Json& root);
const Json& parameter_schema(const Json& root, const std::string& name);

// As JSON, a value that was written without quotes. Where the schema takes either, `5` is a number
// rather than a string.
std::string typed_value(std::string_view text, const Json& schema, const Json& root);

}  // namespace lathe::reply
