#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace lathe {

namespace grammar {
struct TaggedTexts;
}

// A schema that cannot be enforced. The message names the keyword and its path.
class SchemaError : public Error {
 public:
  using Error::Error;
};

// A set of texts, as an immutable value that is cheap to copy.
class Pattern {
 public:
  // A keyword that cannot be enforced, or that leaves no valid value, is ignored in a loose schema
  // and refused in a strict one.
  enum class Strictness { kStrict, kLoose };
  // Of the members of objects. A model can base a member only on those that it has written.
  enum class Order { kAsDeclared, kAny };
  enum class Match { kNone, kBeginning, kWhole };

  static Pattern literal(std::string text);
  static Pattern sequence(const std::vector<Pattern>& parts);
  static Pattern choice(const std::vector<Pattern>& options);
  static Pattern optional(Pattern part);
  static Pattern repeated(Pattern part);  // any number of times, or none
  static Pattern whitespace();            // a few spaces or line breaks, or none

  // Any text in which none of the markers occurs, of at most `token_budget` tokens.
  static Pattern text_without(std::vector<std::string> markers, size_t token_budget = SIZE_MAX);
  // Any text up to and including the first `marker`. Once it has taken `token_budget` tokens, only
  // the marker may follow.
  static Pattern text_through(std::string marker, size_t token_budget = SIZE_MAX);

  // The next three throw `SchemaError`. `$ref` points into `root`, of which `schema` is a part.
  // A JSON value that is valid under the schema.
  static Pattern json(const Json& schema, const Json& root, Strictness strictness,
                      Order order = Order::kAsDeclared);
  // The members of such an object in any order, each between tags and followed by white space.
  static Pattern tagged_arguments(const Json& schema, Strictness strictness,
                                  const grammar::TaggedTexts& texts);
  // Such an object in any order, with keys that have no quotes unless they need them, and strings
  // that lie between two of `quote` and have no escapes.
  static Pattern bare_key_json(const Json& schema, Strictness strictness, std::string_view quote);

  // Whether the text is one of the set, or else the beginning of one.
  Match match(std::string_view text) const;

  struct Node;
  const Node& node() const { return *node_; }

 private:
  explicit Pattern(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const Node> node_;
};

}  // namespace lathe
