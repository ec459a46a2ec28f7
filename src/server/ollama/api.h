#pragma once

#include <span>

#include "server/route.h"

// Ollama's API, for one model that is always loaded.
namespace lathe::server::ollama {

std::span<const Route> routes();

}  // namespace lathe::server::ollama
