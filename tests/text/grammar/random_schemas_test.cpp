#include "support/support.h"
#include "text/grammar/replies.h"
#include "text/grammar/validator.h"

namespace lathe::grammar {
namespace {

// Small schemas over a few names and values, so that their keywords meet.
class SchemaDrawer {
 public:
  explicit SchemaDrawer(std::mt19937& random) : random_(random) {}

  Json draw(int depth) {
    Json schema = Json::object();
    for (size_t count = 1 + random_() % 3; count > 0; --count) {
      schema.update(depth > 0 && random_() % 2 == 0 ? filled(pick(applicators_), depth - 1)
                                                    : pick(assertions_));
    }
    return schema;
  }

 private:
  const Json& pick(const Json& list) { return list[random_() % list.size()]; }

  // Puts a schema in place of each 0.
  Json filled(Json json, int depth) {
    if (json == 0) return draw(depth);
    for (Json& part : json) part = filled(part, depth);
    return json;
  }

  std::mt19937& random_;
  const Json assertions_ = Json::parse(R"([
      {"type":"object"}, {"type":"object"}, {"type":"array"}, {"type":"string"}, {"type":"integer"},
      {"type":["number","null"]}, {"enum":[1,"a",null]}, {"const":"ab"}, {"const":{"a":1}},
      {"minimum":1}, {"exclusiveMaximum":3}, {"multipleOf":2}, {"minLength":2}, {"maxLength":1},
      {"pattern":"^a"}, {"pattern":"^[ab]$"}, {"required":["a"]}, {"required":["b","a"]},
      {"minItems":2}, {"maxItems":1}, {"uniqueItems":true}, {"minProperties":2},
      {"maxProperties":1}, {"dependentRequired":{"a":["b"]}}])");
  const Json applicators_ = Json::parse(R"([
      {"properties":{"a":0}}, {"properties":{"b":0,"a":0}}, {"additionalProperties":0},
      {"patternProperties":{"^[ab]$":0}}, {"patternProperties":{"^a":0,"b$":0}}, {"propertyNames":0},
      {"items":0}, {"prefixItems":[0]}, {"contains":0}, {"not":0}, {"oneOf":[0,0]}, {"oneOf":[0,0,0]},
      {"anyOf":[0,0]}, {"allOf":[0,0]}, {"if":0,"then":0}, {"if":0,"then":0,"else":0}])");
};

TEST(RandomSchemas, RepliesMeetNoDeadEndAndValidate) {
  std::mt19937 random(6);
  SchemaDrawer drawer(random);
  size_t validated = 0;
  for (int trial = 0; trial < 250; ++trial) {
    Json schema = drawer.draw(2);
    if (trial % 3 != 0) schema["type"] = trial % 3 == 1 ? "object" : "array";
    const std::string text = dump_json(schema);
    SCOPED_TRACE(text);
    ASSERT_NO_THROW(schema_pattern(text, Pattern::Strictness::kLoose));
    std::optional<Pattern> pattern;
    try {
      pattern = schema_pattern(text, Pattern::Strictness::kStrict,
                               trial % 2 == 0 ? Pattern::Order::kAny : Pattern::Order::kAsDeclared);
    } catch (const SchemaError&) {
      continue;
    }
    if (const std::optional<std::string> reply = Writer(*pattern).improvise(random, 40)) {
      ASSERT_TRUE(Validator(text).accepts(*reply)) << *reply;
      ++validated;
    }
  }
  EXPECT_GT(validated, 150U);
}

}  // namespace
}  // namespace lathe::grammar
