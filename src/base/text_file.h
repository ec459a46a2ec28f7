#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

// Text as people save it. UTF-8, or UTF-16 with a byte order mark, arrives as UTF-8 without the
// mark, and every line ending as "\n". Anything else is refused, with the line at fault.
namespace lathe {

class MappedFile;

constexpr size_t kMaxTextFileBytes = 64'000'000;

// The one decoder of files and pipes. It drops a byte order mark and converts what that marks as
// UTF-16. Other bytes stay as they are, line endings too, and must outlive this.
class DecodedText {
 public:
  DecodedText(std::string_view bytes, std::string_view source);
  DecodedText(const DecodedText&) = delete;
  DecodedText& operator=(const DecodedText&) = delete;

  std::string_view view() const { return view_; }

 private:
  std::string converted_;
  std::string_view view_;
};

std::string read_text_file(const std::filesystem::path& path);
std::string read_text_file(const MappedFile& file);

// Visits the lines that are not blank, numbered as an editor does. In UTF-8 the size limit holds
// for a line, not for the file.
void for_each_line(const std::filesystem::path& path,
                   const std::function<void(std::string_view line, size_t number)>& visit);
void for_each_line(const MappedFile& file,
                   const std::function<void(std::string_view line, size_t number)>& visit);

}  // namespace lathe
