#pragma once

#include <cstddef>
#include <string>

namespace lathe {

// In decimal units, as hubs and disks count: "807 MB", "4.92 GB".
std::string format_bytes(size_t bytes);

}  // namespace lathe
