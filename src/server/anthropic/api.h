#pragma once

#include <span>

#include "server/route.h"

// Anthropic's Messages API.
namespace lathe::server::anthropic {

std::span<const Route> routes();

}  // namespace lathe::server::anthropic
