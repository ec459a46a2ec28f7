// stb_image trusts a BMP's header: it notices no missing bytes, and misreads short palettes and
// some versions of the header. So the header is checked here, and written again in one form for it.
#ifdef LATHE_HAS_STB
#include <stb/stb_image.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "vision/decoders/decoders.h"

namespace lathe::vision::decoders {
namespace bmp {
namespace {

constexpr uint32_t kFileHeaderBytes = 14;
constexpr uint32_t kOldestHeaderBytes = 12;
constexpr uint32_t kUsualHeaderBytes = 40;
constexpr uint32_t kPlainPixels = 0;
constexpr uint32_t kMaskedPixels = 3;

using Masks = std::array<uint32_t, 4>;  // of red, green, blue and alpha

struct Layout {
  Image shape;
  bool is_top_down = false;
  uint32_t bits = 0;  // of a pixel
  Masks masks = {};
  std::string palette;  // four bytes for each of 256 colours, or empty
  std::string_view pixels;
};

uint32_t number_at(std::string_view file, size_t at, size_t bytes = 4) {
  if (at + bytes > file.size()) refuse_damaged("BMP", "it ends early");
  uint32_t number = 0;
  for (size_t i = bytes; i-- > 0;) number = number << 8 | static_cast<uint8_t>(file[at + i]);
  return number;
}

[[noreturn]] void refuse_kind(std::string_view kind) {
  fail<ImageError>("the image is a BMP {}; convert it to PNG", kind);
}

// Without stated masks, the fourth byte of a pixel is no alpha.
Masks read_masks(std::string_view file, uint32_t header_bytes, uint32_t bits, bool are_stated) {
  constexpr Masks kFiveBits{0x7C00, 0x3E0, 0x1F, 0};
  constexpr Masks kSixOfGreen{0xF800, 0x7E0, 0x1F, 0};
  constexpr size_t kStart = kFileHeaderBytes + kUsualHeaderBytes;
  if (!are_stated) return bits == 16 ? kFiveBits : Masks{0xFF0000, 0xFF00, 0xFF, 0};
  const bool has_alpha = bits == 32 && header_bytes >= kUsualHeaderBytes + sizeof(Masks);
  const Masks masks{number_at(file, kStart), number_at(file, kStart + 4),
                    number_at(file, kStart + 8), has_alpha ? number_at(file, kStart + 12) : 0};
  const auto is_byte = [](uint32_t mask) {
    return mask != 0 && mask >> std::countr_zero(mask) == 0xFF;
  };
  const bool is_usual = bits == 16
                            ? masks == kFiveBits || masks == kSixOfGreen
                            : bits == 32 && std::all_of(masks.begin(), masks.end() - 1, is_byte) &&
                                  (masks.back() == 0 || is_byte(masks.back()));
  if (!is_usual) refuse_kind("with unusual channels");
  return masks;
}

// Returns where the palette ends. Colours that it lacks are black.
size_t read_palette(std::string_view file, uint32_t header_bytes, Layout& layout) {
  constexpr size_t kColours = 256;
  const bool is_oldest = header_bytes == kOldestHeaderBytes;
  const size_t stated = is_oldest ? 0 : number_at(file, 46);
  const size_t count = stated == 0 ? size_t{1} << layout.bits : std::min(stated, kColours);
  const size_t entry = is_oldest ? 3 : 4;
  const size_t start = size_t{kFileHeaderBytes} + header_bytes;
  if (start + count * entry > file.size()) refuse_damaged("BMP", "it ends early");
  layout.palette.resize(4 * kColours);
  for (size_t i = 0; i < count; ++i) file.copy(&layout.palette[4 * i], 3, start + i * entry);
  return start + count * entry;
}

Layout read_layout(std::string_view file) {
  const uint32_t header_bytes = number_at(file, kFileHeaderBytes);
  const bool is_oldest = header_bytes == kOldestHeaderBytes;
  if (!is_oldest && header_bytes < kUsualHeaderBytes)
    refuse_damaged("BMP", "its header cannot be read");
  const int64_t height =
      static_cast<int32_t>(is_oldest ? number_at(file, 20, 2) : number_at(file, 22));
  Layout layout;
  layout.shape = {
      number_at(file, 18, is_oldest ? 2 : 4), static_cast<size_t>(std::abs(height)), {}};
  layout.is_top_down = height < 0;
  layout.bits = number_at(file, is_oldest ? 24 : 28, 2);
  const Image& shape = layout.shape;
  if (shape.width == 0 || shape.height == 0) refuse_damaged("BMP", "it has no pixels");
  check_size(shape.width, shape.height);
  const uint32_t coding = is_oldest ? kPlainPixels : number_at(file, 30);
  if (coding != kPlainPixels && coding != kMaskedPixels) refuse_kind("with compressed pixels");
  if (std::ranges::count(std::array{1U, 4U, 8U, 16U, 24U, 32U}, layout.bits) == 0) {
    refuse_kind(fmt::format("of {} bits a pixel", layout.bits));
  }
  layout.masks = read_masks(file, header_bytes, layout.bits, coding == kMaskedPixels);

  // Some writers leave the palette out of this offset.
  size_t start = number_at(file, 10);
  if (layout.bits <= 8) {
    const size_t end = read_palette(file, header_bytes, layout);
    if (start <= size_t{kFileHeaderBytes} + header_bytes) start = end;
  }
  const size_t bytes = divide_up(shape.width * layout.bits, 32) * 4 * shape.height;
  if (start + bytes > file.size()) refuse_damaged("BMP", "it ends early");
  layout.pixels = file.substr(start, bytes);
  return layout;
}

#ifdef LATHE_HAS_STB
// With a header of version 4.
std::string rewritten(const Layout& layout) {
  constexpr uint32_t kHeaderBytes = 108;
  std::string file = "BM";
  file.resize(kFileHeaderBytes + kHeaderBytes);
  const auto put = [&](size_t at, size_t number) {
    for (size_t i = 0; i < 4; ++i) file[at + i] = static_cast<char>(number >> 8 * i);
  };
  put(10, file.size() + layout.palette.size());
  put(kFileHeaderBytes, kHeaderBytes);
  put(18, layout.shape.width);
  put(22, layout.is_top_down ? -layout.shape.height : layout.shape.height);
  put(26, layout.bits << 16 | 1);
  put(30, layout.bits == 16 || layout.bits == 32 ? kMaskedPixels : kPlainPixels);
  for (size_t i = 0; i < layout.masks.size(); ++i) put(54 + 4 * i, layout.masks[i]);
  return file.append(layout.palette).append(layout.pixels);
}

// Four bytes a pixel.
std::vector<uint8_t> unpack(const Layout& layout) {
  const std::string file = rewritten(layout);
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            static_cast<int>(file.size()), &width, &height, nullptr, 4),
      stbi_image_free);
  if (!pixels) refuse_damaged("BMP", "its pixels cannot be decoded");
  return {pixels.get(), pixels.get() + size_t{4} * width * height};
}
#else
std::vector<uint8_t> unpack(const Layout& /*layout*/) {
  refuse_kind("and this build lacks stb_image, which reads those");
}
#endif

// stb_image widens a channel by repeating its bits, and Pillow by scaling it.
void widen_as_pillow(const Masks& masks, Image& image) {
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    const int bits = std::popcount(masks[i % Image::kChannels]);
    image.pixels[i] = (image.pixels[i] >> (8 - bits)) * 255 / ((1 << bits) - 1);
  }
}

}  // namespace
}  // namespace bmp

Image read_bmp_header(std::string_view file) { return bmp::read_layout(file).shape; }

Decoded decode_bmp(std::string_view file, Alpha alpha) {
  const bmp::Layout layout = bmp::read_layout(file);
  Image image{layout.shape.width, layout.shape.height, bmp::unpack(layout)};
  remove_alpha(image, alpha);
  if (layout.bits == 16) bmp::widen_as_pillow(layout.masks, image);
  return {std::move(image), {}, {}};
}

}  // namespace lathe::vision::decoders
