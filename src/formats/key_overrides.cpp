#include "formats/key_overrides.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace lathe {
namespace {

// In the order of `KeyOverrides::Value`.
constexpr std::array<std::string_view, 4> kOverrideTypes{"int", "float", "bool", "str"};
constexpr std::string_view kAdapterKeys = "adapter.";

struct OverrideParts {
  std::string_view key;
  std::string_view type;
  std::string_view value;
};

std::optional<OverrideParts> split_override(std::string_view text) {
  const size_t sign = text.find_first_of("=, \"");
  if (sign == 0 || sign == std::string_view::npos || text[sign] != '=') return std::nullopt;
  const std::string_view rest = text.substr(sign + 1);
  for (const std::string_view type : kOverrideTypes) {
    if (!rest.starts_with(type) || !rest.substr(type.size()).starts_with(':')) continue;
    return OverrideParts{text.substr(0, sign), type, rest.substr(type.size() + 1)};
  }
  return std::nullopt;
}

// As in CSV, where two quotation marks stand for one.
std::string take_quoted_override(std::string_view& text) {
  std::string item;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '"' && (++at == text.size() || text[at] != '"')) {
      if (at < text.size() && text[at] != ',') break;
      text.remove_prefix(std::min(at + 1, text.size()));
      return item;
    }
    item += text[at];
  }
  fail<UsageError>("--override-kv: quotation marks must enclose a whole KEY=TYPE:VALUE in {:.80}",
                   text);
}

// A comma ends an item only where another begins, so a string may hold commas.
std::string take_override(std::string_view& text) {
  if (text.starts_with('"')) return take_quoted_override(text);
  size_t end = text.find(',');
  for (; end != std::string_view::npos; end = text.find(',', end + 1)) {
    const std::string_view rest = text.substr(end + 1);
    if (split_override(rest.substr(rest.starts_with('"') ? 1 : 0))) break;
  }
  std::string item(text.substr(0, end));
  text.remove_prefix(std::min(item.size() + 1, text.size()));
  return item;
}

std::optional<KeyOverrides::Value> read_override_value(const OverrideParts& parts) {
  if (parts.type == "str") return std::string(parts.value);
  std::string_view text = trimmed(parts.value);
  if (parts.type == "bool") {
    if (text != "true" && text != "false") return std::nullopt;
    return text == "true";
  }
  if (parts.type == "float") {
    const std::optional<double> number = read_real(text);
    if (!number || !(std::abs(*number) <= std::numeric_limits<float>::max())) return std::nullopt;
    return *number;
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return read_decimal<int64_t>(text);
}

// llama.cpp insists on each key's usual width, which matters once the value is converted.
MetadataValue override_as_stored(const KeyOverrides::Value& value, const MetadataValue* stored) {
  const auto narrow = [&]<class Given>(const Given& given) -> MetadataValue {
    if constexpr (std::is_same_v<Given, int64_t>) {
      if (stored != nullptr && std::holds_alternative<float>(*stored)) {
        return static_cast<float>(given);
      }
      const bool was_signed = stored != nullptr && std::holds_alternative<int32_t>(*stored);
      if (!was_signed && std::in_range<uint32_t>(given)) return static_cast<uint32_t>(given);
      if (std::in_range<int32_t>(given)) return static_cast<int32_t>(given);
      return given;
    } else if constexpr (std::is_same_v<Given, double>) {
      return static_cast<float>(given);
    } else {
      return given;
    }
  };
  return std::visit(narrow, value);
}

std::string first_key_part(std::string_view key) {
  return std::string(key.substr(0, key.find('.')));
}

}  // namespace

void KeyOverrides::add(std::string_view text) {
  if (!utf8::is_well_formed(text)) fail<UsageError>("--override-kv: the value is not UTF-8");
  do {
    const std::string item = take_override(text);
    const std::optional<OverrideParts> parts = split_override(item);
    if (!parts) {
      fail<UsageError>(
          "--override-kv: expected KEY=TYPE:VALUE with a TYPE of int, float, bool or str, such as "
          "tokenizer.ggml.pre=str:llama-bpe, not '{:.80}'",
          item);
    }
    std::optional<Value> value = read_override_value(*parts);
    if (!value) {
      fail<UsageError>("--override-kv: '{:.80}' is not a valid {} for {:.80}", parts->value,
                       parts->type, parts->key);
    }
    values_[std::string(parts->key)] = std::move(*value);
  } while (!text.empty());
}

std::string KeyOverrides::text() const {
  std::vector<std::string> items;
  for (const auto& [key, value] : values_) {
    std::string item = fmt::format("{}={}:", key, kOverrideTypes[value.index()]);
    item += std::visit([](const auto& given) { return fmt::format("{}", given); }, value);
    if (contains(item, ',')) item = '"' + replaced(item, "\"", "\"\"") + '"';
    items.push_back(std::move(item));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

KeyOverrides KeyOverrides::for_model() const {
  KeyOverrides part = *this;
  std::erase_if(part.values_,
                [](const auto& each) { return each.first.starts_with(kAdapterKeys); });
  return part;
}

KeyOverrides KeyOverrides::for_adapter() const {
  KeyOverrides part = *this;
  std::erase_if(part.values_,
                [](const auto& each) { return !each.first.starts_with(kAdapterKeys); });
  return part;
}

void KeyOverrides::apply(Metadata& keys) const {
  for (const auto& [key, value] : values_) keys.set(key, override_as_stored(value, keys.find(key)));
  const std::string family = keys.text("general.architecture").value_or("");
  for (const auto& [key, value] : values_) {
    const std::string group = first_key_part(key);
    const bool is_known = group == "general" || group == "tokenizer" || group == "lathe" ||
                          group == "adapter" || key.starts_with(family + ".");
    if (is_known && group != key) continue;
    fail<UsageError>(
        "--override-kv: {:.80} would have no effect on {}, whose keys begin with general., "
        "tokenizer. or {:.60}.; `lathe inspect --metadata` lists them",
        key, keys.source(), family);
  }
}

void KeyOverrides::apply(Json& config, std::string_view source) const {
  for (const auto& [key, value] : values_) {
    // A config that scales no RoPE has no object for it.
    const std::string group = first_key_part(key);
    bool fits = group == key || config.contains(group) || group.starts_with("rope_");
    Json* place = &config;
    size_t depth = 0;
    for (const std::string_view part : split_at(key, '.')) {
      fits = fits && (place->is_object() || place->is_null()) && ++depth < kMaxJsonDepth;
      if (fits) place = &(*place)[std::string(part)];
    }
    if (!fits) {
      fail<UsageError>(
          "--override-kv: {:.80} would have no effect on {}; a folder takes the keys of its "
          "config.json, which `lathe inspect --metadata` lists",
          key, source);
    }
    *place = std::visit([](const auto& given) { return Json(given); }, value);
  }
}

}  // namespace lathe
