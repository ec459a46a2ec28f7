#pragma once

#include <span>

#include "server/route.h"

// The chat page, whose files the build copies from web/ into the program.
namespace lathe::server::page {

// These must need no API key: a browser cannot send one until the page has asked for it.
std::span<const Route> routes();

}  // namespace lathe::server::page
