#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "cli/conversation.h"

// The flags of `lathe run` that shape a reply, which `/set` changes during a chat.
namespace lathe::cli {

void add_reply_flags(CLI::App& command, ReplyOptions& options);

// `name` is that of a flag without its dashes, or Ollama's for it. An error changes nothing.
void set_reply_option(ReplyOptions& options, const std::string& name, const std::string& value);
// A line for each name, with its value where that is a number.
std::string list_reply_options(ReplyOptions options);

}  // namespace lathe::cli
