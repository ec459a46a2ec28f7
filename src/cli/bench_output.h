#pragma once

#include "base/json.h"

// `lathe bench`'s tables, from the same JSON that `-o json` prints.
namespace lathe::cli {

void print_speed_heading(const Json& test);
void print_speed_row(const Json& test);
void print_profile(const Json& test);

}  // namespace lathe::cli
