#pragma once

#include <cstdio>

#include "cli/chat.h"

namespace lathe::cli {

// Reads messages and slash commands from the terminal until the user leaves.
void converse(TerminalChat& chat, FILE* screen);

}  // namespace lathe::cli
