#include "tools/release/card.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/shell.h"
#include "base/strings.h"
#include "base/units.h"
#include "base/utf8.h"
#include "tools/release/markdown.h"
#include "tools/release/sources.h"

namespace lathe::release {
namespace {

std::string file_links(const std::vector<std::string>& names) {
  const auto link = [](const std::string& name) { return markdown::link(name, name); };
  return fmt::to_string(fmt::join(transformed(names, link), ", "));
}

bool has_kind(const Release& release, std::string_view kind) {
  return std::ranges::any_of(release.components,
                             [&](const Component& component) { return component.kind == kind; });
}

// Every value here has passed a check of its syntax, so none can end its quotes.
std::string front_matter(const Release& release) {
  std::string text = fmt::format("---\nlicense: {}\n", release.licence);
  if (!release.licence_name.empty()) {
    text +=
        fmt::format("license_name: \"{}\"\nlicense_link: {}\n", release.licence_name, kLicenceName);
  }
  std::set<std::string> repos;
  bool has_gguf = false;
  for (const Component& component : release.components) {
    has_gguf |= !component.architecture.empty();
    for (const Source& source : component.sources) {
      if (const auto repo = hub_repo(source.name)) repos.insert(*repo);
    }
  }
  if (!repos.empty()) text += fmt::format("base_model:\n- \"{}\"\n", fmt::join(repos, "\"\n- \""));
  return text + fmt::format("tags:\n{}- lathe\n---\n", has_gguf ? "- gguf\n" : "");
}

std::string card_title(const Release& release) {
  std::vector<std::string> types;
  for (const Component& component : release.components) {
    const std::string& type = component.quantization;
    if (contains(ascii::upper_case(release.name), type) || is_among(type, types)) continue;
    types.push_back(type);
  }
  return types.empty() ? release.name
                       : fmt::format("{} ({})", release.name, fmt::join(types, ", "));
}

std::string introduction(const Release& release) {
  std::string text = fmt::format("\n# {}\n", markdown::text(card_title(release)));
  for (std::string_view rest = release.description; !rest.empty();) {
    const size_t end = std::min({rest.find("\n\n"), rest.find("\n\r\n"), rest.size()});
    const std::string paragraph = markdown::text(rest.substr(0, end));
    if (!paragraph.empty()) text += fmt::format("\n{}\n", paragraph);
    rest.remove_prefix(std::min(end + 2, rest.size()));
  }
  if (has_kind(release, "projector") && !has_kind(release, "model") &&
      !has_kind(release, "folder")) {
    text += "\nThis release holds a projector, without the text model that it needs.\n";
  }
  return text;
}

// For the first model, with the first projector and adapter. What the release lacks is MODEL.
std::string running_section(const Release& release) {
  const auto first = [&](std::string_view kind) -> std::string {
    for (const Component& component : release.components) {
      if (component.kind != kind) continue;
      const auto has = [&](const char* file) {
        return is_among(component.name + file, component.files);
      };
      if (kind == "folder" && !has("/config.json")) continue;
      return (component.name.starts_with('-') ? "./" : "") + component.name;
    }
    return "";
  };
  Command words{has_kind(release, "model") ? first("model") : first("folder")};
  if (has_kind(release, "projector")) words.insert(words.end(), {"--mmproj", first("projector")});
  if (has_kind(release, "adapter")) words.insert(words.end(), {"--lora", first("adapter")});
  if (words[0].empty() && words.size() == 1) return "";
  if (words[0].empty()) words[0] = "MODEL";
  return "\n## How to run it\n\nIn this folder, the first command chats in the terminal, and the "
         "second serves the APIs and a chat page.\n\n" +
         markdown::shell_block(
             fmt::format("lathe run {0}\nlathe serve -m {0}\n", quote_words(words)));
}

std::string files_section(const Release& release) {
  std::string text = "\n## Files\n\n| File | Kind | Size | SHA-256 |\n|---|---|---|---|\n";
  for (const Component& component : release.components) {
    std::string kind = component.kind == "folder" ? "file" : component.kind;
    if (!component.architecture.empty()) kind += fmt::format(" ({})", component.architecture);
    for (const std::string& name : component.files) {
      const Fingerprint& file = release.files.at(name);
      text += fmt::format("| {} | {} | {} | `{}` |\n", markdown::link(name, name),
                          markdown::text(kind), format_bytes(file.bytes), file.sha256);
    }
  }
  return text +
         "\nCheck a download with `lathe verify FOLDER`, or with `sha256sum -c SHA256SUMS` inside "
         "it.\n";
}

std::string source_cell(const Component& component) {
  std::vector<std::string> entries;
  for (const Source& source : component.sources) {
    const std::optional<std::string> repo = hub_repo(source.name);
    const std::string name = repo ? markdown::link(source.name, *repo, "https://huggingface.co/")
                                  : markdown::text(source.name);
    entries.push_back(source.revision.empty() ? name + ", revision not recorded"
                                              : name + " at " + markdown::text(source.revision));
  }
  return entries.empty() ? "not recorded" : fmt::to_string(fmt::join(entries, "; "));
}

std::string sources_section(const Release& release) {
  std::string text =
      "\n## Sources and licences\n\n| Component | Source | Licence | Notices "
      "|\n|---|---|---|---|\n";
  for (const Component& component : release.components) {
    text += fmt::format("| {} | {} | {}: {} | {} |\n", markdown::text(component.name),
                        source_cell(component), fmt::join(component.licence_ids, ", "),
                        file_links(component.licences),
                        component.notices.empty() ? "none" : file_links(component.notices));
  }
  return text;
}

std::string gate_subject(const GateResult& gate) {
  if (gate.packed.empty()) {
    return "**This report is not about the files in this release:** none of them has the SHA-256 "
           "of its candidate.";
  }
  if (gate.not_packed.empty())
    return fmt::format("By SHA-256, the candidate is {}.", file_links(gate.packed));
  return fmt::format(
      "**Only part of the candidate is in this release.** By SHA-256 it has {}, and lacks {}.",
      file_links(gate.packed), markdown::text(fmt::to_string(fmt::join(gate.not_packed, ", "))));
}

std::string text_cell(const Json& text) { return markdown::text(text.get<std::string>()); }

std::string side_label(const Json& side) {
  const std::string arguments = side.value("arguments", "");
  const std::string model = side.value("model_name", "");
  return markdown::text((model.empty() ? "" : model + " at ") + side.at("name").get<std::string>() +
                        (arguments.empty() ? "" : " with " + arguments));
}

std::string check_row(const Json& check) {
  const auto number = [&](const char* key) {
    return check.at(key).is_null() ? "" : fmt::format("{:.5g}", check.at(key).get<double>());
  };
  std::string name = check.at("name");
  if (check.at("task").is_string()) name += " (" + check.at("task").get<std::string>() + ")";
  if (check.contains("title")) name = check.at("title").get<std::string>() + ": " + name;
  std::vector<double> interval;
  if (check.at("interval").is_array()) check.at("interval").get_to(interval);
  return fmt::format("| {} | {} | {:.5g} | {} | {} |\n", markdown::text(name), number("value"),
                     fmt::join(interval, " to "), number("limit"),
                     markdown::text(replaced(check.at("result").get<std::string>(), "_", " ")));
}

std::string reports_section(const Release& release) {
  std::string text = "\n## Evaluation\n";
  if (release.reports.empty()) text += "\nThis release has no reports.\n";
  std::string attachments;
  for (const Report& report : release.reports) {
    if (report.kind != "attachment") {
      text += fmt::format("\n### {}\n\n{}{}", markdown::text(report.name),
                          report.gate ? gate_subject(*report.gate) + "\n\n" : "", report.findings);
    } else {
      const bool is_folder = report.name != report.files.front();
      attachments +=
          fmt::format("- {}\n", file_links(is_folder ? std::vector{report.name} : report.files));
    }
  }
  if (attachments.empty()) return text;
  return text +
         "\n### Attachments\n\nlathe packed these as they were, without checking what they "
         "say.\n\n" +
         attachments;
}

// The user's own command, which may have several lines.
std::string typed_lines(std::string_view text) {
  const std::string plain = with_plain_line_ends(text);
  std::string lines;
  for (const std::string_view line : split_at(plain, '\n')) {
    if (!line.empty()) lines += utf8::printable(line) + '\n';
  }
  return lines;
}

std::string commands_section(const Release& release) {
  std::string lines;
  for (const std::string& command : release.earlier_commands) lines += typed_lines(command);
  for (const Component& component : release.components) {
    if (component.conversion.empty()) continue;
    lines += fmt::format("{}  # lathe {}\n", quote_words(component.conversion),
                         quote_word(component.converted_by));
  }
  for (const Report& report : release.reports) {
    if (report.gate) lines += quote_words(report.gate->command) + '\n';
  }
  lines += quote_words(release.command) + '\n';
  return "\n## Commands\n\nPacked by lathe " LATHE_VERSION ".\n\n" + markdown::shell_block(lines);
}

}  // namespace

std::string gate_findings(const Json& json, const Report& report) {
  const Verdict& verdict = report.gate->verdict;
  std::string text = fmt::format("The gate **{}** {} as a replacement for {}. Raw results: {}.\n",
                                 verdict.phrase, side_label(json.at("candidate")),
                                 side_label(json.at("base")), file_links(report.files));
  const std::string summary = text_cell(json.at("summary"));
  if (verdict.name != "accept") text += fmt::format("\n{}\n", summary);
  if (json.at("decide_on") == "estimate")
    text += "\nIt judged the values alone, without their intervals.\n";
  std::string rows;
  for (const Json& check : json.at("checks")) {
    if (!check.at("limit").is_null()) rows += check_row(check);
  }
  if (rows.empty()) return text;
  return text + "\n| Check | Value | 95% interval | Limit | Result |\n|---|---|---|---|---|\n" +
         rows;
}

std::string vision_findings(const Json& json, const Report& report) {
  const auto paths = transformed(json.at("paths"), [](const Json& path) {
    const std::string model = path.at("model");
    return path.at("name").get<std::string>() + (model.empty() ? "" : " with the model " + model);
  });
  std::string text = fmt::format(
      "{}`lathe eval vision` asked {}, with seed {} and {} runs of each case. It "
      "cannot tell which files gave the answers. Images and raw replies: {}.\n\n"
      "| Path | Case | Mean | SD | Answered | Timeouts | Errors |\n|---|---|---|---|---|---|---|\n",
      json.at("complete").get<bool>() ? "" : "**This run was interrupted.** ",
      markdown::text(fmt::to_string(fmt::join(paths, "; "))), json.at("seed").get<uint64_t>(),
      json.at("runs").get<size_t>(), file_links(report.files));
  for (const Json& row : json.at("summary")) {
    const auto share = [&](const char* key) {
      return row.at(key).is_null() ? "" : fmt::format("{:.1f}%", 100 * row.at(key).get<double>());
    };
    const auto count = [&](const char* key) { return row.at(key).get<size_t>(); };
    text += fmt::format("| {} | {} | {} | {} | {} | {} | {} |\n", text_cell(row.at("path")),
                        text_cell(row.at("case")), share("mean"), share("sd"), count("answered"),
                        count("timeouts"), count("errors"));
  }
  return text;
}

std::string model_card(const Release& release) {
  return front_matter(release) + introduction(release) + running_section(release) +
         files_section(release) + sources_section(release) + reports_section(release) +
         commands_section(release);
}

}  // namespace lathe::release
