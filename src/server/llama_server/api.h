#pragma once

#include <span>

#include "server/route.h"

// The routes of llama.cpp's server that are its own.
namespace lathe::server::llama_server {

std::span<const Route> routes();

}  // namespace lathe::server::llama_server
