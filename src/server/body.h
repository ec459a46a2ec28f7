#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"
#include "server/fields.h"

namespace lathe::server {

class Exchange;

// A value takes up to a hundred times its bytes on the way to a prompt, so the size of a body alone
// bounds too little. Keys count as values, but not as strings.
constexpr size_t kMaxBodyValues = size_t{1} << 21;
constexpr size_t kMaxBodyStringsAndObjects = size_t{1} << 18;

// Throws a `RequestError` unless the text is JSON within those limits.
Json parse_any_body(std::string_view text);
// It must also be an object.
Json parse_body(std::string_view text);
// The same for a request, which then no longer holds the text.
Field read_body(Exchange& exchange);
// As `read_body`, which may follow and then parses nothing.
Field peek_body(Exchange& exchange);
// The same for what a model wrote, which may be anything.
std::optional<Json> parse_object(std::string_view text);

}  // namespace lathe::server
