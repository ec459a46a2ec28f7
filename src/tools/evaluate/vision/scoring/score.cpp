#include "tools/evaluate/vision/scoring/score.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <set>
#include <utility>

#include "tools/evaluate/vision/scoring/mentions.h"
#include "tools/evaluate/vision/scoring/readers.h"

namespace lathe::vision_suite {
namespace {

using TextPair = std::pair<std::string_view, std::string_view>;

constexpr std::array kReasoningTags{TextPair{"<think>", "</think>"},
                                    TextPair{"<thinking>", "</thinking>"},
                                    TextPair{"<reasoning>", "</reasoning>"},
                                    TextPair{"◁think▷", "◁/think▷"},
                                    TextPair{"[THINK]", "[/THINK]"},
                                    TextPair{"<|channel>", "<channel|>"},
                                    TextPair{"<|channel|>analysis", "<|channel|>final"}};
constexpr std::array kPlainForms{TextPair{"\r", ""},
                                 TextPair{"\u00A0", " "},
                                 TextPair{"\u202F", " "},
                                 TextPair{"&nbsp;", " "},
                                 TextPair{"–", "-"},
                                 TextPair{"—", " - "},
                                 TextPair{"−", "-"},
                                 TextPair{"’", "'"},
                                 TextPair{"“", "\""},
                                 TextPair{"”", "\""},
                                 TextPair{"：", ":"},
                                 TextPair{"→", ":"},
                                 TextPair{"│", "|"},
                                 TextPair{"±", " within "},
                                 TextPair{"≥", ">="},
                                 TextPair{"≤", "<="},
                                 TextPair{"&lt;", "<"},
                                 TextPair{"&gt;", ">"},
                                 TextPair{"<|begin_of_box|>", ""},
                                 TextPair{"<|end_of_box|>", ""},
                                 TextPair{"<|message|>", ""}};

// The template may have written the opening tag, and the token limit may have cut the closing one.
std::string_view after_reasoning(std::string_view reply) {
  for (const auto& [opening, closing] : kReasoningTags) {
    const size_t end = reply.rfind(closing);
    if (end != std::string_view::npos) reply.remove_prefix(end + closing.size());
    reply = reply.substr(0, reply.find(opening));
  }
  return reply;
}

// Without typographic marks, or the colours that an agent prints for a terminal.
std::string plain_text(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* form = std::ranges::find_if(
        kPlainForms, [&](const TextPair& pair) { return text.starts_with(pair.first); });
    size_t length = 1;
    if (text.starts_with("\x1B[")) {
      length = std::min(text.find_first_not_of("0123456789;?", 2), text.size() - 1) + 1;
    } else if (form != kPlainForms.end()) {
      plain += form->second;
      length = form->first.size();
    } else {
      plain += text.front();
    }
    text.remove_prefix(length);
  }
  return plain;
}

bool is_true(const std::string& claim, const Field& field) {
  if (field.kind == Field::Kind::kCodeLine)
    return without_spaces(claim) == without_spaces(field.value);
  if (field.kind == Field::Kind::kSwitch || field.kind == Field::Kind::kChoice)
    return claim == plain_name(field.value);
  char* end = nullptr;
  const double number = std::strtod(claim.c_str(), &end);
  return *end == '\0' &&
         std::abs(number - std::strtod(field.value.c_str(), nullptr)) <= field.tolerance;
}

FieldScore judge(const Claims& claims, const Field& field) {
  FieldScore score;
  std::set<std::string> seen;
  for (const std::string& claim : claims) {
    if (seen.insert(without_spaces(claim)).second) score.read.push_back(claim);
  }
  if (score.read.size() > 1) score.verdict = Verdict::kConflicting;
  if (score.read.size() == 1)
    score.verdict = is_true(score.read[0], field) ? Verdict::kRight : Verdict::kWrong;
  return score;
}

// A function's lines come first, and then its bug.
std::vector<Claims> read_claims(std::string_view answer, std::span<const Field> truth) {
  if (truth.empty() || truth.back().kind != Field::Kind::kBugLine)
    return read_labelled_values(answer, truth);
  std::vector<Claims> claims = read_code_lines(answer, truth.first(truth.size() - 1));
  claims.push_back(read_bug_line(answer));
  return claims;
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  return std::array{"right", "wrong", "conflicting", "missing"}[static_cast<size_t>(verdict)];
}

std::vector<FieldScore> score_reply(std::string_view reply, std::span<const Field> truth) {
  std::vector<FieldScore> scores(truth.size());
  const std::string_view answer = after_reasoning(reply);
  if (answer.size() > kLongestAnswer) return scores;
  const std::vector<Claims> claims = read_claims(plain_text(answer), truth);
  for (size_t i = 0; i < truth.size(); ++i) scores[i] = judge(claims[i], truth[i]);
  return scores;
}

double share_right(std::span<const FieldScore> fields) {
  const auto is_right = [](const FieldScore& field) { return field.verdict == Verdict::kRight; };
  return static_cast<double>(std::ranges::count_if(fields, is_right)) / fields.size();
}

}  // namespace lathe::vision_suite
