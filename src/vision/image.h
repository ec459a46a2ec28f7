#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace lathe::vision {

// An image that cannot be used. The message gives the cause and the remedy.
class ImageError : public Error {
 public:
  using Error::Error;
};

// Eight-bit RGB, row by row from the top.
struct Image {
  static constexpr size_t kChannels = 3;

  size_t width = 0;
  size_t height = 0;
  std::vector<uint8_t> pixels;
};

constexpr size_t kMaxImagePixels = 64'000'000;
constexpr size_t kMaxImageSide = 65'535;

// Publishers differ in what becomes of transparent pixels.
enum class Alpha { kDrop, kOverWhite };

// The width and height that the file's header states, with no pixels and before any turning.
// Throws `ImageError`.
Image read_image_header(std::string_view file);

// Decodes PNG, JPEG, WebP, GIF or BMP, whatever its name or stated type, and turns it as its EXIF
// data says. Throws `ImageError`; for too many pixels, before decoding any.
Image decode_image(std::string_view file, Alpha alpha);

}  // namespace lathe::vision
