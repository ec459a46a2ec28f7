#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// How questions are put, and how replies are read.
namespace lathe::gate {

constexpr size_t kMaxChoices = 26;

// Lower case, single spaces, and neither space around it nor a full stop after it.
std::string normalize_answer(std::string_view text);

// What follows a model's `</think>`, or all of the reply.
std::string_view without_reasoning(std::string_view reply);

// The choice as it follows the prompt: after a space, unless one of them has it.
std::string choice_ending(std::string_view prompt, std::string_view choice);

std::string lettered_question(std::string_view prompt, std::span<const std::string> choices);
// The choice that a reply to a lettered question names, by its letter or by its whole text.
std::optional<size_t> read_choice(std::string_view reply, std::span<const std::string> choices);

}  // namespace lathe::gate
