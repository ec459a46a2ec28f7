#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/document.h"
#include "text/grammar/schema.h"

namespace lathe::grammar {

// Checks the keywords of a schema and of all that it reaches. It owns the results.
class SchemaReader {
 public:
  SchemaReader(Document& document, bool strict, Budget& budget)
      : document_(document), strict_(strict), budget_(budget) {}

  const Schema& read(const Json& json);

 private:
  void check_size() const;
  Schema& add(const Json* source);
  Schema& add_rules(const Json& source, unsigned types);
  const Schema* schema_of(const Json& json);
  const Schema* checked_schema_of(const Json& json);
  std::vector<const Schema*> schemas_of(const Json& list);
  const std::shared_ptr<const SchemaRegex>& regex_of(std::string_view source);
  void fill(Schema& schema);
  void note_fault(Schema& schema, std::string_view keyword, const std::string& why) const;

  // These return whether the keyword is one of theirs, and throw if its value is malformed.
  bool read_applicator(Schema& schema, std::string_view keyword, const Json& value);
  bool read_string_rule(Rules& rules, std::string_view keyword, const Json& value);
  bool read_array_rule(Schema& schema, std::string_view keyword, const Json& value);
  bool read_object_rule(Schema& schema, std::string_view keyword, const Json& value);
  bool read_condition(Schema& schema, std::string_view keyword, const Json& value);

  void read_key_patterns(Schema& schema);
  const Schema* broken_dependency(const std::string& name, const Json& needs);

  std::vector<const Schema*> constants(const std::vector<const Json*>& values);
  const Schema* container_constant(const Json& value);
  const Schema* constant(const Json& value) { return constants({&value}).back(); }

  Document& document_;
  bool strict_;
  Budget& budget_;
  std::deque<Schema> schemas_;
  std::unordered_map<const Json*, const Schema*> known_;
  std::deque<Schema*> unread_;
  std::unordered_map<std::string_view, std::shared_ptr<const SchemaRegex>> regexes_;
  std::deque<KeyPatterns> key_patterns_;
};

}  // namespace lathe::grammar
