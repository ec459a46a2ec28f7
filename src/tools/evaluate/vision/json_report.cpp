#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "base/json_members.h"
#include "base/strings.h"
#include "tools/common/report_formats.h"
#include "tools/evaluate/vision/summary.h"

namespace lathe::vision_suite {
namespace {

constexpr std::array<std::string_view, 3> kOutcomeNames{"answered", "timeout", "error"};
constexpr std::array<std::string_view, 6> kKindNames{"number", "count",     "switch",
                                                     "choice", "code-line", "bug-line"};

Json attempt_json(const Attempt& attempt, const Item& item) {
  Json fields = Json::array();
  for (size_t i = 0; i < attempt.fields.size(); ++i) {
    const FieldScore& field = attempt.fields[i];
    fields.push_back({{"label", item.truth[i].label},
                      {"read", field.read},
                      {"verdict", verdict_name(field.verdict)}});
  }
  return {{"path", attempt.path},
          {"outcome", outcome_name(attempt.outcome)},
          {"problem", attempt.problem},
          {"seconds", attempt.seconds},
          {"reply", attempt.reply.text},
          {"reasoning", attempt.reply.reasoning},
          {"cut_short", attempt.reply.cut_short},
          {"score", or_null(attempt.score)},
          {"old_score", or_null(attempt.old_score)},
          {"fields", fields}};
}

Json item_json(const Item& item) {
  Json json{{"case", item.case_name}, {"diagnostic", item.is_diagnostic},
            {"run", item.run},        {"prompt", item.prompt},
            {"truth", Json::array()}, {"attempts", Json::array()},
            {"png", item.png_base64}};
  for (const Field& field : item.truth) {
    Json entry{{"label", field.label},
               {"kind", kKindNames[static_cast<size_t>(field.kind)]},
               {"value", field.value}};
    if (field.tolerance > 0) entry["tolerance"] = field.tolerance;
    if (!field.choices.empty()) entry["choices"] = field.choices;
    json["truth"].push_back(entry);
  }
  for (const Attempt& attempt : item.attempts)
    json["attempts"].push_back(attempt_json(attempt, item));
  return json;
}

template <class Enum, class Names>
Enum read_name(const Json& json, const Names& names) {
  const auto found = std::ranges::find(names, json.get<std::string>());
  if (found == names.end()) fail("{} is not known", dump_json(json));
  return static_cast<Enum>(found - names.begin());
}

const Json::array_t& list_at(const Json& json, const char* key) {
  return json.at(key).get_ref<const Json::array_t&>();
}

Attempt read_attempt(const Json& json) {
  Attempt attempt;
  attempt.path = json.at("path");
  attempt.outcome = read_name<Outcome>(json.at("outcome"), kOutcomeNames);
  attempt.problem = json.at("problem");
  attempt.seconds = json.at("seconds");
  attempt.reply = {json.at("reply"), json.at("reasoning"), json.at("cut_short")};
  if (!json.at("score").is_null()) attempt.old_score = json.at("score").get<double>();
  return attempt;
}

Item read_item(const Json& json) {
  Item item{json.at("case"), json.at("diagnostic"), json.at("run"), json.at("prompt"),
            json.at("png")};
  for (const Json& field : list_at(json, "truth")) {
    item.truth.push_back({read_name<Field::Kind>(field.at("kind"), kKindNames), field.at("label"),
                          field.at("value"), field.value("tolerance", 0.0),
                          field.value("choices", std::vector<std::string>())});
  }
  if (item.truth.empty()) fail("an item has no truth");
  for (const Json& attempt : list_at(json, "attempts")) {
    score_attempt(item.attempts.emplace_back(read_attempt(attempt)), item);
  }
  return item;
}

Report read_report(const Json& json) {
  Report report;
  report.build = json.at("build");
  report.complete = json.at("complete");
  report.old_scorer = json.at("scorer").get<int>();
  report.settings = {json.at("seed"), json.at("runs"), json.at("timeout"), json.at("max_tokens"),
                     json.at("temperature")};
  for (const Json& path : list_at(json, "paths"))
    report.paths.push_back({path.at("name"), path.at("target"), path.at("model")});
  for (const Json& item : list_at(json, "items")) report.items.push_back(read_item(item));
  return report;
}

}  // namespace

std::string_view outcome_name(Outcome outcome) {
  return kOutcomeNames[static_cast<size_t>(outcome)];
}

std::string json_report(const Report& report) {
  const Settings& settings = report.settings;
  Json json{{"format", kVisionFormat},
            {"version", kVisionVersion},
            {"build", report.build},
            {"scorer", kScorerVersion},
            {"old_scorer", or_null(report.old_scorer)},
            {"complete", report.complete},
            {"seed", settings.seed},
            {"runs", settings.runs},
            {"timeout", settings.timeout_seconds},
            {"max_tokens", settings.max_tokens},
            {"temperature", settings.temperature},
            {"paths", Json::array()},
            {"summary", summarize(report)},
            {"items", transformed(report.items, item_json)}};
  for (const PathInfo& path : report.paths) {
    json["paths"].push_back({{"name", path.name}, {"target", path.target}, {"model", path.model}});
  }
  return dump_json(json, 2) + '\n';
}

Report read_and_rescore(const std::filesystem::path& path) {
  if (path.extension() == ".html")
    fail("{} is a report's page; give the JSON file beside it", path.string());
  Json json = read_json_file(path);
  if (!json.is_object() || json["format"] != kVisionFormat) {
    fail("{} is not a report of `lathe eval vision`; give the JSON file that it wrote",
         path.string());
  }
  if (json["version"] != kVisionVersion) {
    fail("{} has version {}, and this lathe reads version {}; use a newer lathe", path.string(),
         dump_json(json["version"]), kVisionVersion);
  }
  try {
    return read_report(json);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("{} is a damaged report; restore it, or run the suite again ({})", path.string(),
         error.what());
  }
}

}  // namespace lathe::vision_suite
