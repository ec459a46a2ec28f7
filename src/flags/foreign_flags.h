#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The flags of llama-server and ik_llama.cpp that `serve` knows, and has no setting for.
namespace lathe {

// `arguments` begin with a flag. If it is one of these, logs that it has no effect and returns how
// many arguments are its own; otherwise 0. Throws `UsageError` if ignoring it would change answers,
// or who can reach what.
size_t pass_over_foreign_flag(std::span<const std::string> arguments);

// Why lathe has no such flag, if it is one of these.
std::optional<std::string_view> reason_for_lacking(std::string_view flag);

}  // namespace lathe
