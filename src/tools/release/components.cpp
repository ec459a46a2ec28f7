#include "tools/release/components.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/paths.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/gguf_reader.h"
#include "formats/hub_paths.h"
#include "formats/model_folder.h"
#include "hub/cache.h"
#include "hub/selection.h"
#include "hub/settings.h"
#include "tools/release/folder.h"
#include "tools/release/licence_ids.h"
#include "tools/release/reports.h"
#include "tools/release/sources.h"

namespace lathe::release {
namespace {

namespace fs = std::filesystem;

std::string text_key(const Metadata& keys, std::string_view key) {
  return keys.text(key).value_or("");
}

// lathe's own key, or those that llama.cpp's converter can write.
Source recorded_source(const Metadata& keys) {
  constexpr std::string_view kHub = "https://huggingface.co/";
  Source source{"", text_key(keys, "general.source.revision"), {}};
  for (const char* key : {"general.source.name", "general.source.huggingface.repository",
                          "general.source.repo_url", "general.source.url"}) {
    if (source.name.empty()) source.name = text_key(keys, key);
  }
  if (source.name.starts_with(kHub)) source.name.erase(0, kHub.size());
  return source;
}

// The length of the JSON string that `text` begins with, or 0.
size_t json_string_length(std::string_view text) {
  if (!text.starts_with('"')) return 0;
  for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == '"') return Json::accept(text.substr(0, at + 1)) ? at + 1 : 0;
  }
  return 0;
}

// Where the space before the next flag is. A file's name may hold dashes too: "a --b.txt".
size_t next_recorded_flag(std::string_view text) {
  for (size_t at = text.find(" --"); at != std::string::npos; at = text.find(" --", at + 1)) {
    const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at + 1);
    if (end > at + 3 && (end == std::string::npos || text[end] == ' ')) return at;
  }
  return text.size();
}

// Each has at most one value. Those of two flags are JSON strings; the others are bare, and may
// hold spaces.
void add_recorded_flags(std::string_view flags, Command& words) {
  while (!flags.empty()) {
    const size_t value = flags.find(' ') + 1;
    const bool has_json = flags.starts_with("--stop ") || flags.starts_with("--override-kv ");
    const size_t quoted = has_json ? json_string_length(flags.substr(value)) : 0;
    const std::string_view flag =
        flags.substr(0, quoted > 0 ? value + quoted : next_recorded_flag(flags));
    const size_t space = flag.find(' ');
    words.emplace_back(flag.substr(0, space));
    if (space != std::string::npos) words.emplace_back(flag.substr(space + 1));
    if (quoted > 0) words.back() = parse_json(words.back(), "a recorded flag").get<std::string>();
    flags.remove_prefix(std::min(flag.size() + 1, flags.size()));
  }
}

void read_gguf_keys(const Metadata& keys, Draft& draft) {
  Component& component = draft.component;
  component.architecture = text_key(keys, "general.architecture");
  if (!component.architecture.empty()) component.kind = "model";
  if (component.architecture == "clip") component.kind = "projector";
  if (text_key(keys, "general.type") == "adapter") component.kind = "adapter";
  draft.title = text_key(keys, "general.name");
  if (Source source = recorded_source(keys); !source.name.empty()) {
    component.sources.push_back(std::move(source));
  }
  add_declared_id(text_key(keys, "general.license"), text_key(keys, "general.license.name"),
                  component.licence_ids);

  const std::string source = text_key(keys, "lathe.convert.source");
  if (source.empty()) return;
  const std::string output =
      component.files.size() > 1 ? short_name(component) + ".gguf" : component.name;
  component.converted_by = text_key(keys, "lathe.convert.version");
  component.conversion = {"lathe", "convert", source, "-o", output};
  add_recorded_flags(text_key(keys, "lathe.convert.options"), component.conversion);
}

// The mix that made it or that its name states, and otherwise the type that takes most bytes.
std::string quantization_of(const Component& component, const std::vector<GgufFile>& parts) {
  const Command& words = component.conversion;
  const auto flag = std::ranges::find(words, "--type");
  if (words.end() - flag > 1) return ascii::upper_case(flag[1]);
  for (const hub::GgufModel& named : hub::gguf_models({component.name})) {
    if (!named.quant.empty()) return named.quant;
  }
  std::map<std::string_view, size_t> bytes;
  for (const GgufFile& part : parts) {
    for (const Tensor& tensor : part.tensors) bytes[block_info(tensor.type).name] += tensor.bytes;
  }
  const auto most =
      std::ranges::max_element(bytes, {}, [](const auto& each) { return each.second; });
  return most == bytes.end() ? "" : std::string(most->first);
}

Draft read_folder_component(const fs::path& path, Layout& layout) {
  if (is_present(path / "model.safetensors.index.json")) find_shards(path);
  const std::optional<Source> snapshot = cached_source(path);
  const bool is_snapshot = snapshot && snapshot->folder == plain_path(path);
  Draft draft;
  Component& component = draft.component;
  component.name = is_snapshot ? fs::path(snapshot->name).filename() : plain_path(path).filename();
  component.kind = "folder";
  component.files = layout.add_folder(component.name, path);
  component.sources = {is_snapshot ? *snapshot : Source{component.name, "", path}};
  return draft;
}

Draft read_file_component(const fs::path& path, Layout& layout) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (is_gate_report(*file)) {
    fail<UsageError>("{} is a gate report; pass it with --report", path.string());
  }
  std::vector<GgufFile> parts;
  if (has_extension(path, ".gguf") || file->text().starts_with(gguf::kMagic)) {
    parts = read_gguf_parts(file);
  }
  Draft draft;
  Component& component = draft.component;
  for (size_t i = 0; i < std::max<size_t>(parts.size(), 1); ++i) {
    const fs::path& part = parts.empty() ? path : parts[i].file->path();
    layout.add(component.files.emplace_back(part.filename()), part);
  }
  component.name = component.files.front();
  component.kind = "file";
  draft.aliases = component.files;
  if (!parts.empty()) read_gguf_keys(parts.front().metadata, draft);
  if (component.kind == "model") component.quantization = quantization_of(component, parts);
  return draft;
}

// A shell pattern names every part of a split file, and the first has brought in the others.
Draft* find_draft(const fs::path& path, const Layout& layout, std::vector<Draft>& drafts) {
  const std::string name = path.filename();
  const auto copy = layout.copies().find(name);
  std::error_code ignored;
  if (copy == layout.copies().end() || !fs::equivalent(copy->second, path, ignored)) return nullptr;
  for (Draft& draft : drafts) {
    const std::vector<std::string>& files = draft.component.files;
    if (is_among(name, files)) return &draft;
  }
  return nullptr;
}

// The VALUE of `FILE=VALUE`, if FILE is this draft.
std::optional<std::string> value_for(const Draft& draft, const std::string& text) {
  for (const std::string& alias : draft.aliases) {
    if (text.starts_with(alias + '=')) return text.substr(alias.size() + 1);
  }
  return std::nullopt;
}

// Gives each draft its own values of a flag. It gets the general ones if it has none, or always.
enum class General { kByDefault, kAlways };
std::vector<std::vector<std::string>> share_out(std::string_view flag,
                                                const std::vector<std::string>& values,
                                                const std::vector<Draft>& drafts, General rule) {
  std::vector<std::vector<std::string>> shares(drafts.size());
  std::vector<std::string> general;
  for (const std::string& text : values) {
    const auto owner = std::ranges::find_if(
        drafts, [&](const Draft& draft) { return value_for(draft, text).has_value(); });
    const std::string value = owner == drafts.end() ? text : value_for(*owner, text).value_or("");
    if (value.empty()) fail<UsageError>("{} has an empty value", flag);
    if (owner == drafts.end() && contains(text, '=') && !is_present(text)) {
      fail<UsageError>("{} {}: '{}' is none of the files being packed", flag, text,
                       text.substr(0, text.find('=')));
    }
    (owner == drafts.end() ? general : shares[owner - drafts.begin()]).push_back(value);
  }
  bool used = general.empty();
  for (std::vector<std::string>& share : shares) {
    if (!share.empty() && rule == General::kByDefault) continue;
    share.insert(share.begin(), general.begin(), general.end());
    used = true;
  }
  if (!used)
    fail<UsageError>("{0} {1} applies to no file, because each has its own {0}", flag,
                     general.front());
  return shares;
}

// Empty if the repository is not among the downloaded ones.
fs::path cached_snapshot(const std::string& repo, const std::string& revision) {
  for (const hub::Snapshot& snapshot : hub::CachedRepo(hub::cache_root(), repo).snapshots()) {
    if (revision == "main" || snapshot.commit.starts_with(revision)) return snapshot.folder;
  }
  return {};
}

void settle_sources(const std::vector<std::string>& given, Draft& draft) {
  std::vector<Source>& sources = draft.component.sources;
  for (const std::string& text : given) {
    Source source = given_source(text);
    if (!source.folder.empty()) draft.given_folders.push_back(source.folder);
    add_source(std::move(source), sources);
  }
  for (Source& source : sources) {
    const std::optional<std::string> repo = hub_repo(source.name);
    if (repo && source.folder.empty()) source.folder = cached_snapshot(*repo, source.revision);
  }
}

}  // namespace

std::vector<Draft> read_components(const PackOptions& options, Layout& layout) {
  std::vector<Draft> drafts;
  for (const std::string& path : options.files) {
    Draft* draft = find_draft(path, layout, drafts);
    if (draft == nullptr) {
      const auto read = is_folder(path) ? read_folder_component : read_file_component;
      draft = &drafts.emplace_back(read(path, layout));
      if (const auto snapshot = cached_source(path))
        add_source(*snapshot, draft->component.sources);
    }
    draft->aliases.insert(draft->aliases.end(), {path, draft->component.name});
  }
  const auto sources = share_out("--source", options.sources, drafts, General::kByDefault);
  const auto licences = share_out("--license", options.licences, drafts, General::kByDefault);
  const auto ids = share_out("--license-id", options.licence_ids, drafts, General::kByDefault);
  const auto notices = share_out("--notice", options.notices, drafts, General::kAlways);
  for (size_t i = 0; i < drafts.size(); ++i) {
    settle_sources(sources[i], drafts[i]);
    drafts[i].licence_paths = licences[i];
    drafts[i].given_ids = ids[i];
    drafts[i].notice_paths = notices[i];
  }
  return drafts;
}

std::string short_name(const Component& component) {
  if (component.kind == "folder") return component.name;
  const std::string stem = fs::path(component.name).stem();
  const std::string name =
      component.files.size() > 1 ? stem.substr(0, stem.rfind("-00001-of-")) : stem;
  // It names a folder, which "." and ".." cannot.
  return name.find_first_not_of('.') == std::string::npos ? component.name : name;
}

}  // namespace lathe::release
