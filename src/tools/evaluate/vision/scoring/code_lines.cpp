#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "tools/evaluate/vision/scoring/mentions.h"
#include "tools/evaluate/vision/scoring/readers.h"

namespace lathe::vision_suite {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The lines from a `def` to the end of its block.
using Listing = std::vector<std::string>;

constexpr std::string_view kFence = "```";

bool announces_repair(std::string_view text) {
  const std::string name = plain_name(text);
  return std::ranges::any_of(split_at("fix correct should would instead rightversion", ' '),
                             [&](std::string_view cue) { return contains(name, cue); });
}

void append_strings(const Json& value, std::string& text) {
  if (value.is_string()) text += value.get<std::string>() + '\n';
  if (!value.is_structured()) return;
  for (const auto& member : value.items()) {
    if (!announces_repair(member.key())) append_strings(member.value(), text);
  }
}

// If the code comes inside JSON, the strings of that.
std::string without_json(std::string_view reply) {
  const size_t fence = reply.find("```json");
  const size_t begin = reply.find_first_of("{[", fence == kNowhere ? 0 : fence);
  const size_t end = reply.find_last_of("}]", reply.find("```", begin));
  if (begin > reply.find("def ") || end == kNowhere || end < begin) return std::string(reply);
  try {
    std::string text;
    append_strings(parse_json(reply.substr(begin, end + 1 - begin), "the reply"), text);
    return !contains(text, "def ") ? std::string(reply) : text;
  } catch (const Error&) {
    return std::string(reply);
  }
}

// Drops a line's number, a table's borders and a comment. No drawn line starts with any of these.
std::string_view bare_code(std::string_view line) {
  line = trimmed(line, " \t|>-*");
  if (line.starts_with("Line ") || line.starts_with("line ")) line.remove_prefix(5);
  line = without_leading(line, "0123456789.:)|* \t");
  return trimmed(line.substr(0, line.find_first_of("#|")), " \t");
}

// A line of prose or of a table has its code between backticks.
std::vector<std::string_view> code_in(std::string_view line) {
  line = trimmed(line, " \t");
  const std::vector<std::string_view> parts = split_at(line, '`');
  if (parts.size() < 3 || contains(parts[0], '#')) return {bare_code(line)};
  std::vector<std::string_view> spans;
  for (size_t i = 1; i + 1 < parts.size(); i += 2) spans.push_back(bare_code(parts[i]));
  // In a row or a numbered line, further spans are remarks.
  if (line.starts_with('|') || (!parts[0].empty() && bare_code(parts[0]).empty())) spans.resize(1);
  return spans;
}

// A repaired version that follows the transcription is not a second transcription.
std::vector<Listing> find_listings(std::string_view text, size_t length, bool only_fenced) {
  std::vector<Listing> listings;
  bool open = false;
  bool is_repair = false;
  bool is_fenced = false;
  for (const std::string_view line : split_at(text, '\n')) {
    if (line == kFence) {
      open = false;
      is_fenced = !is_fenced;
      continue;
    }
    for (const std::string_view code : code_in(line)) {
      if (code.empty()) continue;
      const size_t start = code.find("def ");
      if (start != kNowhere) {
        open = !is_repair && (is_fenced || !only_fenced);
        if (open) listings.push_back({std::string(code.substr(start))});
      } else if (std::isupper(static_cast<unsigned char>(code[0])) != 0 && !line.starts_with(' ')) {
        open = false;
      } else if (open) {
        listings.back().emplace_back(code);
      }
    }
    is_repair |= !listings.empty() && 2 * listings.back().size() > length && announces_repair(line);
  }
  return listings;
}

size_t longest_of(const std::vector<Listing>& listings) {
  size_t longest = 0;
  for (const Listing& listing : listings) longest = std::max(longest, listing.size());
  return longest;
}

// Beside a whole function in a fence, lines that are quoted one by one are a walk through it.
std::vector<Listing> find_transcriptions(std::string_view text, size_t length) {
  const std::vector<Listing> fenced = find_listings(text, length, true);
  return longest_of(fenced) >= length ? fenced : find_listings(text, length, false);
}

// Models like to give a docstring's quotes lines of their own, which would shift all that follows.
Listing with_docstring_joined(Listing listing) {
  constexpr std::string_view kQuotes = R"(""")";
  constexpr size_t kMostLines = 3;
  if (listing.size() < 2 || listing[1].rfind(kQuotes) != 0) return listing;
  std::string joined = listing[1];
  for (size_t last = 2; last <= kMostLines && last < listing.size(); ++last) {
    joined += listing[last];
    if (!joined.ends_with(kQuotes)) continue;
    listing[1] = joined;
    listing.erase(listing.begin() + 2, listing.begin() + last + 1);
    break;
  }
  return listing;
}

// Lines move up by as many as were left out, so that an omission costs only its own field. Added
// lines are further answers for the field after them, which is all that they cost.
void add_claims(const Listing& listing, std::span<const Field> lines, std::vector<Claims>& claims) {
  size_t missing = lines.size() - std::min(lines.size(), listing.size());
  size_t spare = listing.size() - std::min(lines.size(), listing.size());
  size_t at = 0;
  for (size_t line = 0; line < lines.size() && at < listing.size(); ++line) {
    const auto matches = [&](const Field& other) {
      return without_spaces(other.value) == without_spaces(listing[at]);
    };
    const auto rest =
        std::span(listing).subspan(at).first(std::min(spare + 1, listing.size() - at));
    const auto own = std::ranges::find(rest, without_spaces(lines[line].value), without_spaces);
    for (auto added = rest.begin(); own != rest.end() && added != own; ++added, --spare)
      claims[line].push_back(listing[at++]);
    const auto later = lines.subspan(line + 1, missing);
    if (std::ranges::any_of(later, matches)) {
      --missing;
    } else {
      claims[line].push_back(listing[at++]);
    }
  }
}

}  // namespace

std::vector<Claims> read_code_lines(std::string_view reply, std::span<const Field> lines) {
  const std::string text =
      replaced(replaced(without_json(reply), kFence, "\n```\n"), " Bug:", "\nBug:");
  const std::vector<Listing> listings = find_transcriptions(text, lines.size());
  const size_t longest = longest_of(listings);
  std::vector<Claims> claims(lines.size());
  for (const Listing& listing : listings) {
    const bool is_quotation = 2 * listing.size() <= std::min(longest, lines.size());
    if (!is_quotation) add_claims(with_docstring_joined(listing), lines, claims);
  }
  return claims;
}

std::string without_spaces(std::string_view code) {
  std::string dense(code);
  std::erase_if(dense, [](char letter) { return letter == ' ' || letter == '\t'; });
  return dense;
}

}  // namespace lathe::vision_suite
