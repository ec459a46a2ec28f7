#include "text/grammar/document.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/json_members.h"
#include "base/numbers.h"
#include "base/percent.h"
#include "base/strings.h"
#include "text/excerpt.h"
#include "text/grammar/pattern.h"

namespace lathe::grammar {
namespace {

std::optional<std::string> path_within(const Json& parent, const Json* target) {
  if (&parent == target) return "";
  if (!parent.is_structured()) return std::nullopt;
  for (const auto& entry : parent.items()) {
    if (const std::optional<std::string> rest = path_within(entry.value(), target)) {
      return fmt::format("/{}{}", bare_excerpt(entry.key()), *rest);
    }
  }
  return std::nullopt;
}

}  // namespace

const Json& Document::resolve(std::string_view reference) {
  if (reference != "#" && !reference.starts_with("#/")) {
    if (!anchors_) {
      anchors_.emplace();
      find_anchors(root_);
    }
    const auto found = anchors_->find(std::string(reference));
    if (found != anchors_->end()) return *found->second;
    fail<SchemaError>("nothing in the schema is named {}, and no other document is read",
                      bare_excerpt(reference));
  }
  const std::string pointer = percent_decoded(reference.substr(1));
  const Json* target = &root_;
  for (size_t slash = 0; slash < pointer.size();) {
    const size_t end = std::min(pointer.find('/', slash + 1), pointer.size());
    const std::string step = pointer.substr(slash + 1, end - slash - 1);
    target = child(*target, replaced(replaced(step, "~1", "/"), "~0", "~"));
    if (target == nullptr) fail<SchemaError>("there is nothing at {}", bare_excerpt(reference));
    slash = end;
  }
  return *target;
}

void Document::find_anchors(const Json& json) {
  if (!json.is_structured()) return;
  budget_.spend(json.size());
  for (const auto& [keyword, mark] : {std::pair("$anchor", "#"), {"$id", ""}, {"id", ""}}) {
    const std::string name = text_in(json, keyword);
    if (!name.empty()) anchors_->emplace(mark + name, &json);
  }
  for (const Json& part : json) find_anchors(part);
}

const Json* Document::child(const Json& parent, const std::string& name) {
  if (parent.is_array()) {
    const size_t index = read_decimal<size_t>(name).value_or(SIZE_MAX);
    return index < parent.size() ? &parent[index] : nullptr;
  }
  if (!parent.is_object()) return nullptr;
  auto& members = members_[&parent];
  if (members.empty()) {
    for (const auto& [key, value] : parent.get_ref<const Json::object_t&>()) {
      budget_.spend(2 + steps_for(key));
      members[key] = &value;
    }
  }
  const auto found = members.find(name);
  return found != members.end() ? found->second : nullptr;
}

void Document::refuse(const Json* schema, std::string_view keyword, std::string_view why) const {
  std::optional<std::string> path = path_within(root_, schema);
  if (!path) path = path_within(schema_, schema);
  const std::string subject = keyword.empty() ? "the schema" : "`" + bare_excerpt(keyword) + "`";
  fail<SchemaError>("cannot enforce {} at #{}: {}", subject, path.value_or(""), why);
}

}  // namespace lathe::grammar
