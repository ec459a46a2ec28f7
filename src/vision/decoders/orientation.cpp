#include <libexif/exif-data.h>

#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "vision/decoders/decoders.h"

namespace lathe::vision::decoders {
namespace {

std::optional<unsigned> exif_orientation(std::string exif) {
  if (exif.empty()) return std::nullopt;
  // JPEG has this header, and other containers have it or not as their writer pleased.
  constexpr std::string_view kHeader("Exif\0\0", 6);
  if (!exif.starts_with(kHeader)) exif.insert(0, kHeader);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(exif.data()), exif.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr) return std::nullopt;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
    return exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
    return exif_get_long(entry->data, order);
  return std::nullopt;
}

unsigned xmp_orientation(std::string_view xmp) {
  for (const std::string_view opening : {"tiff:Orientation=\"", "<tiff:Orientation>"}) {
    const size_t at = xmp.find(opening);
    if (at != std::string_view::npos && at + opening.size() < xmp.size()) {
      return xmp[at + opening.size()] - '0';
    }
  }
  return 1;
}

}  // namespace

Image turn_upright(Decoded decoded) {
  const unsigned code =
      exif_orientation(std::move(decoded.exif)).value_or(xmp_orientation(decoded.xmp));
  if (code < 2 || code > 8) return std::move(decoded.image);
  const Image& stored = decoded.image;
  const bool swaps_axes = code >= 5;
  const bool from_right = code == 2 || code == 3 || code == 7 || code == 8;
  const bool from_bottom = code == 3 || code == 4 || code == 6 || code == 7;

  Image upright{stored.width, stored.height, std::vector<uint8_t>(stored.pixels.size())};
  if (swaps_axes) std::swap(upright.width, upright.height);
  const uint8_t* source = stored.pixels.data();
  for (size_t row = 0; row < stored.height; ++row) {
    const size_t y = from_bottom ? stored.height - 1 - row : row;
    for (size_t column = 0; column < stored.width; ++column, source += Image::kChannels) {
      const size_t x = from_right ? stored.width - 1 - column : column;
      const size_t place = swaps_axes ? x * upright.width + y : y * upright.width + x;
      std::memcpy(&upright.pixels[place * Image::kChannels], source, Image::kChannels);
    }
  }
  return upright;
}

}  // namespace lathe::vision::decoders
