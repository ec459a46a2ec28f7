#include "hub/short_names.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/percent.h"
#include "base/strings.h"

namespace lathe::hub {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (ascii::lower_case(text.substr(0, prefix.size())) != prefix) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string without_ending(std::string text, std::string_view ending) {
  if (text.ends_with(ending)) text.resize(text.size() - ending.size());
  return text;
}

// `[org/]model[:tag]`, in lower case.
struct Spelling {
  explicit Spelling(std::string_view name)
      : whole(without_latest(ascii::lower_case(without_site(name)))) {
    const size_t colon = std::min(whole.find(':'), whole.size());
    const size_t start = whole.rfind('/', colon) + 1;  // npos wraps to 0
    org = whole.substr(0, start);
    model = whole.substr(start, colon - start);
    tag = whole.substr(std::min(colon + 1, whole.size()));
  }

  std::string stem() const { return without_ending(without_ending(model, ".gguf"), "-gguf"); }

  std::string whole, org, model, tag;
};

bool starts_with_words(const std::string& text, const std::string& words) {
  return !words.empty() && text.starts_with(words) &&
         (text.size() == words.size() || contains("-_ ", text[words.size()]));
}

constexpr int kNoRule = 5;

int first_rule(const Spelling& name, const Spelling& wanted) {
  if (name.whole == wanted.whole) return 1;
  if (!wanted.org.empty() && wanted.org != name.org) return kNoRule;
  if (wanted.model == name.model && wanted.tag == name.tag) return 2;
  if (!wanted.tag.empty() && wanted.tag != name.tag) {
    return starts_with_words(name.model, wanted.model + "-" + wanted.tag) ? 4 : kNoRule;
  }
  if (wanted.model == name.model || wanted.model == name.stem()) return 3;
  if (wanted.model == name.model + ".gguf") return 3;
  return starts_with_words(name.model, wanted.model) ? 4 : kNoRule;
}

}  // namespace

std::string without_site(std::string_view text) {
  std::string_view rest = text;
  if (!take_prefix(rest, "https://")) take_prefix(rest, "http://");
  take_prefix(rest, "www.");
  if (!take_prefix(rest, "hf.co/") && !take_prefix(rest, "huggingface.co/")) {
    return std::string(text);
  }
  rest = without_trailing(rest.substr(0, rest.find_first_of("?#")), "/");
  const std::vector<std::string_view> parts = split_at(rest, '/');
  // Another revision is another model, so its address is no name of this one.
  if (parts.size() < 4 || !is_among(parts[2], {"tree", "blob", "resolve"}) || parts[3] != "main") {
    return std::string(rest);
  }
  std::string name = std::string(parts[0]) + "/" + std::string(parts[1]);
  if (parts.size() > 4 && ascii::lower_case(rest).ends_with(".gguf")) {
    name += ":" + percent_decoded(rest.substr(parts[4].data() - rest.data()));
  }
  return name;
}

std::vector<std::string> names_meant(std::span<const std::string> names, std::string_view wanted) {
  if (is_among(wanted, names)) return {std::string(wanted)};
  const Spelling spelling(wanted);
  std::vector<std::string> found;
  int best = kNoRule - 1;
  for (const std::string& name : names) {
    const int rule = first_rule(Spelling(name), spelling);
    if (rule < best) found.clear();
    best = std::min(best, rule);
    if (rule == best) found.push_back(name);
  }
  return found;
}

std::string without_latest(std::string name) { return without_ending(std::move(name), ":latest"); }

std::string plain_name(std::string_view name) { return Spelling(name).whole; }

}  // namespace lathe::hub
