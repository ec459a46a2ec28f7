#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace lathe::cli {

// Reads messages from the terminal, with editing and a history that is kept in memory only.
class LineEditor {
 public:
  explicit LineEditor(FILE* screen);
  ~LineEditor();

  // Nothing after Ctrl-D. Ctrl-C gives an empty message.
  std::optional<std::string> read(std::string_view prompt);
  bool was_interrupted() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lathe::cli
