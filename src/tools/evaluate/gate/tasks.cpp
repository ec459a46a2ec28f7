#include "tools/evaluate/gate/tasks.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "tools/evaluate/gate/answers.h"

namespace lathe::gate {
namespace {

constexpr std::array<std::string_view, 3> kTypeNames{"choice", "exact", "checker"};

// In any letter case. A null is as good as no field, since tables export gaps that way.
const Json* find_field(const Json& object, std::string_view name) {
  for (auto field = object.begin(); field != object.end(); ++field) {
    if (!field->is_null() && normalize_answer(field.key()) == name) return &*field;
  }
  return nullptr;
}

bool has_text(const Json& value) {
  return value.is_string() && !normalize_answer(value.get_ref<const std::string&>()).empty();
}

std::string as_written(const Json& value) {
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

Json as_list(const Json& value) { return value.is_array() ? value : Json::array({value}); }

ItemType read_item_type(const Json& object) {
  if (const Json* type = find_field(object, "type")) {
    const auto* known = std::ranges::find(kTypeNames, normalize_answer(as_written(*type)));
    if (known == kTypeNames.end()) fail(R"("type" must be "choice", "exact" or "checker")");
    return static_cast<ItemType>(known - kTypeNames.begin());
  }
  if (find_field(object, "choices") != nullptr) return ItemType::kChoice;
  if (find_field(object, "answer") == nullptr) return ItemType::kChecker;
  for (const char* name : {"choice", "options", "endings"}) {
    if (find_field(object, name) == nullptr) continue;
    fail(R"(rename "{}" to "choices", or add "type": "exact" if they are no choices)", name);
  }
  return ItemType::kExact;
}

// A table holds a column of numbers or truth values without quotes.
bool can_be_answer(const Json& value) {
  return has_text(value) || value.is_number() || value.is_boolean();
}

// A column with one fraction or gap has all its numbers written as 5.0.
std::string as_choice(const Json& value) {
  const std::string text = as_written(value);
  return value.is_number() && text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
}

std::optional<size_t> choice_numbered(double index, size_t choices) {
  if (index < 0 || index >= choices || index != static_cast<size_t>(index)) return std::nullopt;
  return index;
}

size_t read_right_choice(const Json& answer, const std::vector<std::string>& choices) {
  const bool is_number = answer.is_number();
  const std::optional<size_t> spelled = choice_spelled(as_choice(answer), choices);
  const std::optional<size_t> placed = is_number
                                           ? choice_numbered(answer.get<double>(), choices.size())
                                           : choice_lettered(as_written(answer), choices.size());
  if (spelled && placed && choices[*spelled] != choices[*placed]) {
    const auto remedy = [&](size_t index) {
      return is_number ? fmt::format(R"("{}")", static_cast<char>('A' + index))
                       : std::to_string(index);
    };
    fail(R"("answer" is {}, which as a text means the choice {} and as {} means {}; write {} for )"
         "the first or {} for the second",
         dump_json(answer), dump_json(choices[*spelled]), is_number ? "an index" : "a letter",
         dump_json(choices[*placed]), remedy(*spelled), remedy(*placed));
  }
  if (spelled) return *spelled;
  if (placed) return *placed;
  if (is_number) {
    fail(R"("answer" is {}, but the choices count from 0 to {})", dump_json(answer),
         choices.size() - 1);
  }
  fail(R"("answer" must be the text of a choice, its letter, or its index from 0 without quotes)");
}

void read_choices(const Json& object, const Json& answer, Item& item) {
  const Json* choices = find_field(object, "choices");
  if (choices == nullptr || !choices->is_array() || choices->size() < 2 ||
      choices->size() > kMaxChoices ||
      !std::all_of(choices->begin(), choices->end(), can_be_answer)) {
    fail(R"("choices" must be a list of 2 to {} strings or numbers, none of them empty)",
         kMaxChoices);
  }
  for (const Json& choice : *choices) item.choices.push_back(as_choice(choice));
  item.right_choice = read_right_choice(answer, item.choices);
}

std::vector<std::string> read_exact_answers(const Json& answer) {
  std::vector<std::string> answers;
  for (const Json& value : as_list(answer)) {
    if (!can_be_answer(value)) {
      fail(R"("answer" must be a string that is not empty, a number, or a list of them)");
    }
    answers.push_back(as_written(value));
    if (value.is_boolean()) answers.emplace_back(value.get<bool>() ? "yes" : "no");
  }
  if (answers.empty()) fail(R"("answer" is an empty list)");
  return answers;
}

void read_reply_limits(const Json& object, Item& item) {
  if (const Json* limit = find_field(object, "max_tokens")) {
    if (!limit->is_number() || *limit < 1 || *limit > 1 << 20) {
      fail(R"("max_tokens" must be a number from 1 to {})", 1 << 20);
    }
    item.max_tokens = limit->get<size_t>();
  }
  const Json* stops = find_field(object, "stop");
  if (stops == nullptr) return;
  for (const Json& stop : as_list(*stops)) {
    if (!stop.is_string() || stop.get_ref<const std::string&>().empty()) {
      fail(R"("stop" must be a string that is not empty, or a list of them)");
    }
    item.stop.push_back(stop.get<std::string>());
  }
}

Item read_item(const Json& object, size_t ordinal) {
  if (!object.is_object()) fail("each line must be one JSON object");
  Item item;
  const Json* id = find_field(object, "id");
  item.id = id != nullptr ? as_written(*id) : std::to_string(ordinal);
  const Json* prompt = find_field(object, "prompt");
  if (prompt == nullptr || !has_text(*prompt)) fail(R"("prompt" must hold the question's text)");
  item.prompt = prompt->get<std::string>();
  item.type = read_item_type(object);
  read_reply_limits(object, item);

  const Json* answer = find_field(object, "answer");
  if (item.type == ItemType::kChecker) {
    item.json = dump_json(object);
  } else if (answer == nullptr) {
    fail(R"("answer" is missing)");
  } else if (item.type == ItemType::kChoice) {
    read_choices(object, *answer, item);
  } else {
    item.answers = read_exact_answers(*answer);
  }
  return item;
}

// The parser counts lines too, and to it every line is the first.
std::string without_inner_line(std::string message) {
  constexpr std::string_view kInnerLine = "line 1, ";
  const size_t at = message.find(kInnerLine);
  return at == std::string::npos ? message : message.erase(at, kInnerLine.size());
}

}  // namespace

std::string_view type_name(ItemType type) { return kTypeNames.at(static_cast<size_t>(type)); }

Task read_task(const std::filesystem::path& path) {
  size_t count = 0;
  for_each_line(path, [&](std::string_view /*line*/, size_t number) {
    if (++count <= Task::kMaxItems) return;
    fail("{}, line {}: the limit is {} items", path.string(), number, Task::kMaxItems);
  });
  Task task{path.stem().string(), path, {}};
  for_each_line(path, [&](std::string_view line, size_t number) {
    try {
      if (without_leading(line, " \t").starts_with('[')) {
        fail("each line must be one JSON object; turn a list into lines with `jq -c '.[]'`");
      }
      task.items.push_back(read_item(parse_json(line, "the line"), task.items.size() + 1));
      task.items.back().line = number;
    } catch (const Error& error) {
      fail("{}, line {}: {}", path.string(), number, without_inner_line(error.what()));
    }
  });
  if (task.items.empty()) fail("{} has no items; write one JSON object a line", path.string());
  return task;
}

}  // namespace lathe::gate
