#include "text/grammar/loosening.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_members.h"
#include "base/strings.h"

namespace lathe::grammar {
namespace {

constexpr std::array kDefinitionKeywords = {"$defs", "definitions"};
constexpr std::array kSubschemaKeywords = {
    "allOf", "anyOf", "oneOf", "prefixItems", "items", "additionalItems", "additionalProperties"};

// Of two keywords that contradict each other, the one of the lower rank stays.
int rank_of(std::string_view keyword) {
  if (keyword == "type") return 0;
  if (keyword == "$defs" || keyword == "definitions" || keyword == "properties") return 1;
  return keyword == "additionalProperties" ? 3 : 2;
}

// Tries a part of the schema.
using PartTrial = std::function<Soundness(const Json& part)>;

void rebuild_list(const Json& schema, Json& list, const PartTrial& trial) {
  for (Json& item : std::exchange(list, Json::array())) {
    list.push_back(std::move(item));
    if (trial(schema) == Soundness::kImpossible) list.erase(list.size() - 1);
  }
}

// Puts the keywords back one at a time.
void rebuild(Json& schema, const PartTrial& trial) {
  std::vector<std::pair<std::string, Json>> keywords;
  for (const auto& entry : schema.items())
    keywords.emplace_back(entry.key(), std::move(entry.value()));
  std::ranges::stable_sort(keywords, {}, [](const auto& entry) { return rank_of(entry.first); });
  schema = Json::object();
  for (auto& [keyword, value] : keywords) {
    schema[keyword] = std::move(value);
    if (trial(schema) != Soundness::kImpossible) continue;
    if (schema[keyword].is_array() && (keyword == "required" || keyword == "allOf")) {
      rebuild_list(schema, schema[keyword], trial);
    } else {
      schema.erase(keyword);
    }
  }
}

void mend(Json& schema, const PartTrial& trial) {
  if (!schema.is_object()) return;
  const auto mend_each = [&](const char* keyword) {
    if (!schema.contains(keyword)) return;
    for (Json& part : schema[keyword]) mend(part, trial);
  };
  for (const char* keyword : kDefinitionKeywords) mend_each(keyword);
  if (trial(schema) == Soundness::kSound) return;
  mend_each("properties");
  for (const char* keyword : kSubschemaKeywords) {
    if (!schema.contains(keyword)) continue;
    if (schema[keyword].is_array()) {
      mend_each(keyword);
    } else {
      mend(schema[keyword], trial);
    }
  }
  if (trial(schema) == Soundness::kImpossible) rebuild(schema, trial);
}

}  // namespace

void drop_contradictions(Json& schema, const Json& root, const SchemaTrial& trial) {
  // References lead nowhere at first, so that none is blamed for the faults of its target.
  const Json nothing = Json::object();
  mend(schema, [&](const Json& part) { return trial(part, nothing); });
  if (trial(schema, root) == Soundness::kSound) return;
  mend(schema, [&](const Json& part) { return trial(part, root); });
}

Json outline_of(const Json& schema) {
  constexpr size_t kMaxMembers = 256;
  constexpr size_t kMaxBytes = 100'000;
  const auto type_of = [](const Json& part) {
    const std::string type = text_in(part, "type");
    return is_in_list(type, "null boolean integer number string array object")
               ? Json{{"type", type}}
               : Json::object();
  };
  Json outline = type_of(schema);
  const Json& members = member_of(schema, "properties");
  const Json& required = member_of(schema, "required");
  if (!members.is_object() || members.size() > kMaxMembers) return outline;
  for (const auto& entry : members.items()) {
    outline["properties"][entry.key()] = type_of(entry.value());
    if (required.is_array() && is_among(Json(entry.key()), required))
      outline["required"].push_back(entry.key());
  }
  // What was left out may have had further members.
  outline["additionalProperties"] = true;
  return json_size(outline) > kMaxBytes ? type_of(schema) : outline;
}

}  // namespace lathe::grammar
