#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "vision/image.h"

namespace lathe::vision::decoders {

// The pixels as they are stored, and the metadata that may say to turn them.
struct Decoded {
  Image image;
  std::string exif;
  std::string xmp;
};

// Each of these five checks the size, and gives an image without pixels.
Image read_png_header(std::string_view file);
Image read_jpeg_header(std::string_view file);
Image read_webp_header(std::string_view file);
Image read_gif_header(std::string_view file);
Image read_bmp_header(std::string_view file);
Decoded decode_png(std::string_view file, Alpha alpha);
Decoded decode_jpeg(std::string_view file, Alpha alpha);
Decoded decode_webp(std::string_view file, Alpha alpha);
Decoded decode_gif(std::string_view file, Alpha alpha);
Decoded decode_bmp(std::string_view file, Alpha alpha);
// For any other file: says what it is instead.
[[noreturn]] void refuse_format(std::string_view file);

// Follows the orientation in the EXIF data, or else in the XMP data. Metadata that cannot be read
// leaves the image as it is, as in a viewer.
Image turn_upright(Decoded decoded);

// The rest is shared by the decoders.

// Throws if the size is past the limits.
void check_size(size_t width, size_t height);
// Reduces an image that holds four bytes a pixel, the last of them alpha, to three.
void remove_alpha(Image& image, Alpha alpha);
[[noreturn]] void refuse_damaged(std::string_view format, std::string_view cause);
[[noreturn]] void refuse_animation(std::string_view format);

}  // namespace lathe::vision::decoders
