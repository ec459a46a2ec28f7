#include "cli/input.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/error.h"

namespace lathe::cli {

std::string input_name(const std::string& file) { return file == "-" ? "standard input" : file; }

std::string read_input(const std::string& file, size_t limit) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(
      file == "-" ? nullptr : std::fopen(file.c_str(), "rb"), std::fclose);
  if (file != "-" && !opened) fail_system("cannot open {}", file);
  std::FILE* stream = opened ? opened.get() : stdin;
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  while (std::feof(stream) == 0 && bytes.size() <= limit) {
    bytes.append(piece.data(), std::fread(piece.data(), 1, piece.size(), stream));
    if (std::ferror(stream) == 0) continue;
    if (errno == EBADF) break;
    fail_system("cannot read {}", input_name(file));
  }
  return bytes;
}

}  // namespace lathe::cli
