#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace lathe {

// A schema that cannot be enforced. The message names the keyword and its path.
class SchemaError : public Error {
 public:
  using Error::Error;
};

// A set of texts, as an immutable value that is cheap to copy.
class Pattern {
 public:
  // A loose schema's keywords that cannot be enforced are ignored, where a strict one's are
  // refused.
  enum class Strictness { kStrict, kLoose };

  static Pattern literal(std::string text);
  static Pattern sequence(std::vector<Pattern> parts);
  static Pattern choice(std::vector<Pattern> options);
  static Pattern optional(Pattern part);
  static Pattern repeated(Pattern part);  // any number of times, or none
  static Pattern whitespace();            // a few spaces or line breaks, or none
  // A quotation mark that ends every other reading of the text so far. It could be no plain
  // character, because a mask tries those on each reading alone.
  static Pattern decisive_quote();

  // Any text in which none of the markers occurs.
  static Pattern text_without(std::vector<std::string> markers);
  // Any text up to and including the first `marker`. Once it has taken `token_budget` tokens, only
  // the marker may follow.
  static Pattern text_through(std::string marker, size_t token_budget = SIZE_MAX);

  // The next two throw `SchemaError`. `$ref` points into `root`, of which `schema` is a part.
  // A JSON value that is valid under the schema.
  static Pattern json(const Json& schema, const Json& root, Strictness strictness);
  // The same, but a string is written as it is, without quotes or escapes, and holds no
  // `terminator`. The terminator itself is not part of the pattern.
  static Pattern bare_json(const Json& schema, const Json& root, Strictness strictness,
                           std::string terminator);

  // The same texts, with the work of compiling `other` added to its own.
  Pattern charged_for(const Pattern& other) const;

  struct Node;
  const Node& node() const { return *node_; }

 private:
  explicit Pattern(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  static std::vector<std::shared_ptr<const Node>> nodes_of(std::vector<Pattern> patterns);

  std::shared_ptr<const Node> node_;
};

}  // namespace lathe
