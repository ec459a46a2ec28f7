#include "tools/release/local_paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/ascii.h"
#include "base/paths.h"
#include "base/strings.h"
#include "formats/hub_paths.h"
#include "tools/common/report_formats.h"

namespace lathe::release {
namespace {

// Empty if it is not known, or is the root.
std::string home_folder() {
  const char* home = std::getenv("HOME");
  const std::string folder = home != nullptr && *home == '/' ? plain_path(home).string() : "";
  return folder == "/" ? "" : folder;
}

bool is_in_name(unsigned char letter) {
  return ascii::is_letter_or_digit(letter) || letter >= 0x80 || contains("._-+~", letter);
}

// Not a slash within a URL, a relative path or `$FOLDER/file`.
bool starts_absolute_path(std::string_view text, size_t at) {
  if (text[at] != '/') return false;
  if (text.substr(0, at).ends_with("file://")) return true;
  return at == 0 || (!is_in_name(text[at - 1]) && text[at - 1] != '/' && text[at - 1] != '}');
}

// As opposed to a route such as /v1/models, a pattern such as /pass/p, or /dev/null.
bool is_on_a_disk(const std::string& path) {
  const std::string top = path.substr(0, path.find('/', 1));
  return top.size() > 1 && top.size() < path.size() && top != "/dev" &&
         (top == "/home" || top == "/Users" || path_exists(top));
}

// Of either way to write an apostrophe inside single quotes, if `text` begins with one; else 0.
size_t apostrophe_length(std::string_view text) {
  for (const std::string_view form : {R"('\'')", R"('"'"')"}) {
    if (text.starts_with(form)) return form.size();
  }
  return 0;
}

size_t closing_quote(std::string_view text, size_t at, char mark) {
  while ((at = text.find(mark, at)) != std::string::npos &&
         apostrophe_length(text.substr(at)) > 0) {
    at += apostrophe_length(text.substr(at));
  }
  return at;
}

// As a program that is given the path would print it.
std::string as_received(std::string_view written) {
  std::string path;
  while (!written.empty()) {
    if (written.size() > 1 && written.front() == '\\') written.remove_prefix(1);
    path += written.front();
    written.remove_prefix(std::max<size_t>(apostrophe_length(written), 1));
  }
  return path;
}

// The path at `at`, as it is written: to its closing quotation mark, or to the end of its word.
std::string_view path_at(std::string_view text, size_t at) {
  const char before = at == 0 ? ' ' : text[at - 1];
  const size_t closing =
      before == '\'' || before == '"' ? closing_quote(text, at, before) : std::string::npos;
  const std::string_view quoted = text.substr(at, closing - at);
  // Quotes may also hold a whole command.
  if (closing != std::string::npos && !contains(quoted, " /") && !contains(quoted, " -") &&
      !contains(quoted, "\n"))
    return quoted;
  size_t end = at;
  while (end < text.size() && !contains(" \t\r\n\"'`<>;&|(),:", text[end])) {
    end += text[end] == '\\' ? 2 : 1;
  }
  return text.substr(at, end - at);
}

std::string as_in_single_quotes(std::string_view text) { return replaced(text, "'", R"('\'')"); }

}  // namespace

std::string public_name(const std::string& path) {
  const std::filesystem::path plain = plain_path(path);
  return plain == home_folder() ? "~" : plain.filename().string();
}

LocalPaths::LocalPaths() { add(home_folder()); }

LocalPaths LocalPaths::in_text(std::string_view text) {
  LocalPaths paths;
  paths.add_from_text(text);
  return paths;
}

LocalPaths LocalPaths::in_report(const Json& report) {
  LocalPaths paths;
  paths.add_from_value(report, "");
  return paths;
}

void LocalPaths::add(const std::string& path) {
  const std::string name = path.empty() ? "" : public_name(path);
  if (name.empty()) return;
  const auto add_spelling = [&](const std::string& from, const std::string& to) {
    public_names_[from] = to;
    public_names_[with_html_references(from)] = with_html_references(to);
  };
  add_spelling(path, name);
  add_spelling(as_in_single_quotes(path), as_in_single_quotes(name));
}

void LocalPaths::add_from_text(std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (!starts_absolute_path(text, at)) continue;
    const std::string path(path_at(text, at));
    if (!is_on_a_disk(path)) continue;
    add(path);
    add(as_received(path));
  }
}

// The label is a value's key, or in a list the word before it, which in a command is its flag.
void LocalPaths::add_from_value(const Json& value, std::string_view label) {
  if (value.is_object()) {
    for (const auto& [key, member] : value.items()) {
      // A model's reply is evidence and knows nothing of this disk, but an agent's may.
      const bool by_model = key == "reply" && value.value("path", Json("server")) == "server";
      if (!by_model && !is_among(key, {"id", "png", "truth", "fields", "reasoning"})) {
        add_from_value(member, key);
      }
    }
  } else if (value.is_array()) {
    std::string_view before = label;
    for (const Json& entry : value) {
      add_from_value(entry, label == "command" ? before : label);
      if (entry.is_string()) before = entry.get_ref<const std::string&>();
    }
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    const bool is_text =
        is_among(label, {"--checker", "target", "reply", "problem", "reason", "notes"});
    if (text.starts_with('/') && !is_text) return add(text);
    add_from_text(text);
  }
}

std::string LocalPaths::removed_from(std::string_view text) const {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const auto is_here = [&](const auto& entry) {
      const size_t end = at + entry.first.size();
      return text.substr(at).starts_with(entry.first) &&
             (end == text.size() || !is_in_name(text[end]) || text[end] == '.');
    };
    const auto path = starts_absolute_path(text, at) ? std::ranges::find_if(public_names_, is_here)
                                                     : public_names_.end();
    if (path == public_names_.end()) {
      shown += text[at++];
    } else {
      shown += path->second;
      at += path->first.size();
    }
  }
  return shown;
}

bool LocalPaths::remove_from(Json& json) const {
  if (json.is_string()) {
    auto& text = json.get_ref<std::string&>();
    const std::string before = std::exchange(text, removed_from(text));
    return text != before;
  }
  bool changed = false;
  if (json.is_structured()) {
    for (Json& member : json) changed |= remove_from(member);
  }
  return changed;
}

}  // namespace lathe::release
