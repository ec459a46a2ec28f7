#include "text/bpe/cleaner.h"

#include <utf8proc.h>

#include <array>
#include <span>
#include <utility>

#include "base/utf8.h"
#include "text/bpe/unicode.h"

namespace lathe::bpe {
namespace {

TracedText squeeze_spaces(const TracedText& source) {
  TracedText result;
  for (size_t at = 0; at < source.text.size(); ++at) {
    if (source.text[at] == ' ' && result.text.ends_with(' ')) continue;
    result.append({&source.text[at], 1}, source.origins[at]);
  }
  return result;
}

}  // namespace

Cleaner::Cleaner(Cleaning cleaning) : steps_(std::move(cleaning)) {
  if (!steps_.character_map.empty()) map_.emplace(std::exchange(steps_.character_map, {}));
}

void Cleaner::append_letter(char32_t code, std::string& text) const {
  constexpr utf8proc_int32_t kDottedCapitalI = 0x130;  // the only one that lowers to two
  std::array<utf8proc_int32_t, 4> parts{static_cast<utf8proc_int32_t>(code)};
  size_t count = 1;
  if (steps_.strips_accents && code >= 0x80) {
    count =
        utf8proc_decompose_char(parts[0], parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  }
  for (const utf8proc_int32_t part : std::span(parts).first(count)) {
    if (steps_.strips_accents && utf8proc_category(part) == UTF8PROC_CATEGORY_MN) continue;
    utf8::append(text, steps_.lower_cases ? utf8proc_tolower(part) : part);
    if (steps_.lower_cases && part == kDottedCapitalI) utf8::append(text, 0x307);
  }
}

TracedText Cleaner::clean_characters(const TracedText& source) const {
  TracedText result;
  for (size_t at = 0; at < source.text.size();) {
    const auto [code, size] = utf8::first_character(std::string_view(source.text).substr(at));
    if (!steps_.drops_controls || !is_invisible(code)) {
      const bool stands_alone = steps_.isolates_ideographs && is_ideograph(code);
      if (stands_alone) result.text += ' ';
      append_letter(steps_.drops_controls && is_white_space(code) ? ' ' : code, result.text);
      if (stands_alone) result.text += ' ';
      result.origins.resize(result.text.size(), source.origin_of(at, at + size));
    }
    at += size;
  }
  return result;
}

TracedText Cleaner::clean(TracedText text) const {
  if (steps_.drops_controls || steps_.isolates_ideographs || steps_.strips_accents ||
      steps_.lower_cases) {
    text = clean_characters(text);
  }
  if (map_) text = map_->apply(text);
  if (steps_.trims_start)
    text = text.slice(utf8::leading(text.text, is_white_space), text.text.size());
  if (steps_.trims_end)
    text = text.slice(0, text.text.size() - utf8::trailing(text.text, is_white_space));
  if (steps_.squeezes_spaces) text = squeeze_spaces(text);
  return text;
}

TracedText with_single_spaces(const TracedText& source) {
  TracedText result;
  bool follows_space = false;
  for (size_t at = 0; at < source.text.size();) {
    const std::string_view rest = std::string_view(source.text).substr(at);
    const auto [code, size] = utf8::first_character(rest);
    const bool is_space = is_white_space(code);
    if (!is_space) {
      if (follows_space && !result.text.empty() && !rest.starts_with(kSpaceMark))
        result.append(" ", source.origins[at]);
      result.append(rest.substr(0, size), source.origins[at]);
    }
    follows_space = is_space;
    at += size;
  }
  return result;
}

}  // namespace lathe::bpe
