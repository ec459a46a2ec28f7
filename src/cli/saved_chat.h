#pragma once

#include <filesystem>

#include "cli/conversation.h"

// The files of /save and /load, which docs/chat.md describes.
namespace lathe::cli {

void save_chat(const Conversation& conversation, const std::filesystem::path& path);
Conversation load_chat(const std::filesystem::path& path);

}  // namespace lathe::cli
