#include "evaluate/gate/answers.h"

#include <fmt/format.h>

#include <cctype>

namespace lathe::gate {
namespace {

bool is_blank(unsigned char letter) { return std::isspace(letter) != 0; }

// `at` may lie outside the text.
bool in_word(std::string_view text, size_t at) {
  return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0);
}

// "A cat" and "I'd" begin with words, and "A is right" with a letter.
bool is_english_word(std::string_view text) {
  if (text.starts_with("I'")) return true;
  return (text.starts_with("A ") || text.starts_with("I ")) && text.size() > 2 &&
         std::islower(static_cast<unsigned char>(text[2])) != 0 && text.substr(2, 3) != "is ";
}

}  // namespace

std::string normalize_answer(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text) {
    if (!is_blank(letter)) {
      plain += static_cast<char>(std::tolower(letter));
    } else if (!plain.empty() && plain.back() != ' ') {
      plain += ' ';
    }
  }
  if (plain.ends_with(' ')) plain.pop_back();
  if (plain.size() > 1 && plain.ends_with('.')) plain.pop_back();
  return plain;
}

std::string_view without_reasoning(std::string_view reply) {
  constexpr std::string_view kEnd = "</think>";
  const size_t end = reply.find(kEnd);
  if (end != std::string_view::npos) return reply.substr(end + kEnd.size());
  return normalize_answer(reply).starts_with("<think>") ? "" : reply;
}

std::string choice_ending(std::string_view prompt, std::string_view choice) {
  const bool spaced = is_blank(prompt.back()) || is_blank(choice.front());
  return fmt::format("{}{}", spaced ? "" : " ", choice);
}

std::string lettered_question(std::string_view prompt, std::span<const std::string> choices) {
  std::string question(prompt);
  char letter = 'A';
  for (const std::string& choice : choices) question += fmt::format("\n{}. {}", letter++, choice);
  return question + "\nReply with the letter of the right choice.\nAnswer:";
}

std::optional<size_t> read_choice(std::string_view reply, std::span<const std::string> choices) {
  const std::string plain = normalize_answer(reply);
  if (plain.size() == 1 && static_cast<size_t>(plain[0] - 'a') < choices.size()) {
    return plain[0] - 'a';
  }
  for (size_t index = 0; index < choices.size(); ++index) {
    if (plain == normalize_answer(choices[index])) return index;
  }
  for (size_t at = 0; at < reply.size(); ++at) {
    const auto index = static_cast<size_t>(reply[at] - 'A');
    const bool alone = !in_word(reply, at - 1) && !in_word(reply, at + 1);
    if (index < choices.size() && alone && !is_english_word(reply.substr(at))) return index;
  }
  return std::nullopt;
}

}  // namespace lathe::gate
