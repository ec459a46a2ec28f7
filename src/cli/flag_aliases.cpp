#include "cli/flag_aliases.h"

#include <array>
#include <string_view>

namespace lathe::cli {
namespace {

struct FlagAlias {
  std::string_view alias;
  const char* long_name;
};

constexpr std::array kFlagAliases{
    FlagAlias{"-np", "--parallel"},
    FlagAlias{"-ctk", "--cache-type-k"},
    FlagAlias{"-ctv", "--cache-type-v"},
};

}  // namespace

void expand_flag_aliases(std::span<const char*> arguments) {
  for (const char*& argument : arguments) {
    if (argument == std::string_view("--")) return;
    for (const FlagAlias& flag : kFlagAliases) {
      if (argument == flag.alias) argument = flag.long_name;
    }
  }
}

}  // namespace lathe::cli
