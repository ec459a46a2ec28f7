#include "tools/release/reports.h"

#include <new>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "formats/hub_paths.h"
#include "formats/model_folder.h"
#include "tools/common/report_formats.h"
#include "tools/release/card.h"
#include "tools/release/folder.h"
#include "tools/release/local_paths.h"

namespace lathe::release {
namespace {

namespace fs = std::filesystem;

// Null for any other file. Other tools' results are not parsed: many are not strict JSON.
Json report_of_format(const MappedFile& file, std::string_view format) {
  if (!has_extension(file.path(), ".json")) return nullptr;
  const DecodedText decoded(file.text(), file.path().string());
  const std::string_view text = decoded.view();
  if (!contains(text, format)) return nullptr;
  Json json = parse_json(text, file.path().string());
  return json.is_object() && json["format"] == format ? json : Json();
}

GateResult gate_result(const Json& json) {
  GateResult gate;
  gate.verdict = read_verdict(json.at("verdict").get<std::string>());
  gate.command = json.at("command").get<Command>();
  for (const Json& input : json.at("inputs")) {
    if (input.at("role") != "candidate") continue;
    const std::string name = fs::path(input.at("path").get<std::string>()).filename();
    gate.candidate_files.push_back(
        {ascii::lower_case(input.at("sha256").get<std::string>()), name});
  }
  return gate;
}

// Leaves the report an attachment unless the file is a gate's or the vision suite's.
void read_results(const fs::path& path, Report& report) {
  const MappedFile file(path);
  const bool is_gate = is_gate_report(file);
  Json json = report_of_format(file, is_gate ? kGateFormat : kVisionFormat);
  if (json.is_null()) return;
  if (!json["version"].is_number() || json["version"] > (is_gate ? kGateVersion : kVisionVersion)) {
    return log::warning(
        "{} is from a later lathe; it is attached, but the card cannot say what it found",
        path.string());
  }
  try {
    LocalPaths::in_report(json).remove_from(json);
    report.kind = is_gate ? "gate" : "vision";
    if (is_gate) report.gate = gate_result(json);
    report.findings = (is_gate ? gate_findings : vision_findings)(json, report);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("{0} is a damaged {1} report; run `lathe {1}` again ({2})", path.string(),
         is_gate ? "gate" : "eval vision", error.what());
  }
  if (is_gate || json["complete"] == true) return;
  log::warning("{} is of an interrupted run; the card says so", utf8::printable(report.name));
}

Report add_report_files(const std::vector<fs::path>& paths, Layout& layout) {
  const auto extensions = transformed(paths, [](auto& path) { return path.extension().string(); });
  const std::string stem = layout.free_stem("reports/" + paths.front().stem().string(), extensions);
  Report report;
  for (const fs::path& path : paths) {
    layout.add(report.files.emplace_back(stem + path.extension().string()), path);
  }
  report.name = report.files.front();
  read_results(paths.front(), report);
  return report;
}

// The folder is one attachment, and each report of lathe's in it is also a report of its own.
void add_report_folder(const fs::path& path, Layout& layout, std::vector<Report>& reports) {
  Report rest{layout.free_stem("reports/" + plain_path(path).filename().string(), {""}), {}};
  const std::vector<std::string> names = layout.add_folder(rest.name, path);
  rest.files = names;
  for (const std::string& name : names) {
    Report report{name, {name}};
    const std::string page = fs::path(name).replace_extension(".html");
    if (is_among(page, rest.files)) report.files.push_back(page);
    read_results(layout.copies().at(name), report);
    if (report.kind == "attachment") continue;
    for (const std::string& own : report.files) std::erase(rest.files, own);
    reports.push_back(std::move(report));
  }
  if (!rest.files.empty()) reports.push_back(std::move(rest));
}

std::vector<fs::path> with_twin(const fs::path& path) {
  const bool has_twin = path.extension() == ".json" || path.extension() == ".html";
  if (is_present(path) != has_twin) return {path};
  std::vector<fs::path> paths;
  for (const char* extension : {".json", ".html"}) {
    fs::path twin = has_twin ? fs::path(path).replace_extension() : path;
    if (is_present(twin += extension)) paths.push_back(twin);
  }
  return paths.empty() ? std::vector{path} : paths;
}

void match_gate(const Release& release, GateResult& gate) {
  for (const Checksum& input : gate.candidate_files) {
    bool found = false;
    for (const Component& component : release.components) {
      for (const std::string& name : component.files) {
        if (release.files.at(name).sha256 != input.sha256) continue;
        found = true;
        if (!is_among(name, gate.packed)) gate.packed.push_back(name);
      }
    }
    if (!found) gate.not_packed.push_back(input.name);
  }
}

Json any_own_report(const MappedFile& file) {
  for (const std::string_view format : {kGateFormat, kVisionFormat, kPerplexityFormat}) {
    if (Json json = report_of_format(file, format); !json.is_null()) return json;
  }
  return nullptr;
}

bool is_own_page(const MappedFile& file) {
  constexpr size_t kHead = 1024;
  return has_extension(file.path(), ".html") &&
         contains(file.text().substr(0, kHead), "<title>lathe ");
}

}  // namespace

Verdict read_verdict(std::string_view name) {
  for (const Verdict verdict : {Verdict{"accept", "accepted"},
                                {"undecided", "was undecided about"},
                                {"reject", "rejected"}}) {
    if (verdict.name == name) return verdict;
  }
  fail("'{}' is not a verdict of the gate", utf8::printable(name));
}

std::string_view verdict_of_report(const fs::path& path) {
  Json json = report_of_format(MappedFile(path), kGateFormat);
  if (json.is_null() || !json["verdict"].is_string()) return "";
  return read_verdict(json["verdict"].get<std::string>()).name;
}

bool is_gate_report(const MappedFile& file) {
  return !report_of_format(file, kGateFormat).is_null();
}

std::vector<Report> read_reports(const std::vector<std::string>& paths, Layout& layout) {
  std::vector<Report> reports;
  std::set<fs::path> seen;
  for (const std::string& path : paths) {
    const std::vector<fs::path> files =
        is_folder(path) ? std::vector<fs::path>{path} : with_twin(path);
    if (!seen.insert(plain_path(files.front())).second) continue;
    if (is_folder(path)) {
      add_report_folder(path, layout, reports);
    } else {
      reports.push_back(add_report_files(files, layout));
    }
  }
  return reports;
}

void withhold_local_paths(Layout& layout) {
  const std::map<std::string, fs::path>& copies = layout.copies();
  for (const auto& [name, from] : copies) {
    const MappedFile file(from);
    if (Json json = any_own_report(file); !json.is_null()) {
      if (LocalPaths::in_report(json).remove_from(json))
        layout.rewrite(name, dump_json(json, 2) + '\n');
    } else if (is_own_page(file)) {
      // Only the JSON tells where a path with spaces ends, and which text is a model's.
      const auto twin = copies.find(fs::path(name).replace_extension(".json"));
      const Json facts = twin == copies.end() ? Json() : any_own_report(MappedFile(twin->second));
      const LocalPaths paths =
          facts.is_null() ? LocalPaths::in_text(file.text()) : LocalPaths::in_report(facts);
      layout.rewrite(name, paths.removed_from(file.text()));
    }
  }
}

void match_reports(Release& release) {
  for (Report& report : release.reports) {
    if (!report.gate) continue;
    GateResult& gate = *report.gate;
    match_gate(release, gate);
    const std::string name = utf8::printable(report.name);
    if (gate.packed.empty()) {
      log::warning("{} is about none of the packed files; the card says so", name);
    } else if (!gate.not_packed.empty()) {
      log::warning("{} tested a candidate that is only partly packed; the card says so", name);
    }
    if (gate.verdict.name != "accept") {
      log::warning("{} {} its candidate; the card says so", name, gate.verdict.phrase);
    }
  }
}

}  // namespace lathe::release
