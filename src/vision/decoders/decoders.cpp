#include "vision/decoders/decoders.h"

namespace lathe::vision::decoders {

void check_size(size_t width, size_t height) {
  if (width <= kMaxImageSide && height <= kMaxImageSide && width * height <= kMaxImagePixels)
    return;
  fail<ImageError>(
      "the image is {} x {} pixels, and the limit is {} megapixels and {} pixels a side; scale it "
      "down or crop it",
      width, height, kMaxImagePixels / 1'000'000, kMaxImageSide);
}

void remove_alpha(Image& image, Alpha alpha) {
  const size_t count = image.width * image.height;
  uint8_t* pixels = image.pixels.data();
  for (size_t i = 0; i < count; ++i) {
    const unsigned opacity = alpha == Alpha::kDrop ? 255 : pixels[4 * i + 3];
    for (size_t channel = 0; channel < Image::kChannels; ++channel) {
      const unsigned ink = 255 - pixels[4 * i + channel];
      pixels[Image::kChannels * i + channel] = 255 - (ink * opacity + 127) / 255;
    }
  }
  image.pixels.resize(count * Image::kChannels);
}

void refuse_damaged(std::string_view format, std::string_view cause) {
  fail<ImageError>(
      "the {} image is corrupt or truncated ({}); send the whole file, or save it again", format,
      cause);
}

void refuse_animation(std::string_view format) {
  fail<ImageError>("the image is an animated {}, and only still images are read; send one frame",
                   format);
}

}  // namespace lathe::vision::decoders
