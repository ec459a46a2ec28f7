#include "text/bpe/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "base/error.h"
#include "base/utf8.h"

namespace lathe::bpe {
namespace {

constexpr size_t kLongestMappedGrapheme = 5;  // in bytes
constexpr uint32_t kLeafBit = 1U << 31;

// A node's children lie at its own place XOR this XOR their bytes, and its leaf at byte 0.
size_t child_offset(uint32_t node) { return size_t{node >> 10} << ((node & 0x200) != 0 ? 8 : 0); }
bool has_leaf(uint32_t node) { return (node & 0x100) != 0; }
bool is_reached_by(uint32_t node, uint8_t byte) { return (node & (kLeafBit | 0xFF)) == byte; }

size_t grapheme_length(std::string_view text) {
  utf8proc_int32_t state = 0;
  auto [last, size] = utf8::first_character(text);
  while (size < text.size()) {
    const auto [code, length] = utf8::first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(last),
                                         static_cast<utf8proc_int32_t>(code), &state)) {
      break;
    }
    last = code;
    size += length;
  }
  return size;
}

}  // namespace

CharacterMap::CharacterMap(std::string_view compiled) {
  uint32_t bytes = 0;
  if (compiled.size() >= sizeof bytes) std::memcpy(&bytes, compiled.data(), sizeof bytes);
  if (bytes == 0 || bytes % sizeof(uint32_t) != 0 || bytes > compiled.size() - sizeof bytes) {
    fail("the precompiled_charsmap is damaged; download or convert the model again");
  }
  nodes_.resize(bytes / sizeof(uint32_t));
  std::memcpy(nodes_.data(), compiled.data() + sizeof bytes, bytes);
  replacements_ = compiled.substr(sizeof bytes + bytes);
}

std::optional<std::string_view> CharacterMap::replacement(std::string_view text) const {
  constexpr size_t kLongestReplacement = 64;  // Unicode's longest has 33 bytes
  size_t place = child_offset(nodes_.front());
  for (const uint8_t byte : text) {
    place ^= byte;
    if (byte == 0 || place >= nodes_.size() || !is_reached_by(nodes_[place], byte)) break;
    const uint32_t node = nodes_[place];
    place ^= child_offset(node);
    if (!has_leaf(node)) continue;
    const size_t start = place < nodes_.size() ? nodes_[place] & ~kLeafBit : SIZE_MAX;
    if (start >= replacements_.size()) break;
    const std::string_view rest =
        std::string_view(replacements_).substr(start, kLongestReplacement);
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

TracedText CharacterMap::apply(const TracedText& source) const {
  const std::string_view text = source.text;
  TracedText result;
  const auto append = [&](size_t at, size_t size, std::string_view mapped) {
    result.append(mapped, source.origin_of(at, at + size));
  };
  for (size_t at = 0; at < text.size();) {
    const size_t size = grapheme_length(text.substr(at));
    const size_t end = at + size;
    if (const auto whole =
            size <= kLongestMappedGrapheme ? replacement(text.substr(at, size)) : std::nullopt) {
      append(at, size, *whole);
      at = end;
    }
    while (at < end) {
      const std::string_view one = text.substr(at, utf8::first_character(text.substr(at)).size);
      append(at, one.size(), replacement(one).value_or(one));
      at += one.size();
    }
  }
  return result;
}

}  // namespace lathe::bpe
