#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <memory>
#include <string>

#include "engine/options.h"

namespace lathe {

// --chat-template: a template's text, or the name of a common one.
class TemplateFlag {
 public:
  // The command must have --chat-template-file.
  void add_to(CLI::App& command);
  // After parsing. The options then name a file that lasts as long as this does.
  void apply(EngineOptions& options);

 private:
  std::string source_;
  std::shared_ptr<std::FILE> file_;
};

}  // namespace lathe
